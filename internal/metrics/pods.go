package metrics

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/common/expfmt"
	corev1 "k8s.io/api/core/v1"

	"github.com/serin-rollouts/serin/internal/health"
	"github.com/serin-rollouts/serin/internal/judge"
	"github.com/serin-rollouts/serin/internal/kube"
	"github.com/serin-rollouts/serin/internal/probes"
	"github.com/serin-rollouts/serin/spec"
)

const (
	scrapeTimeout  = 5 * time.Second
	maxRedirects   = 3
	textFormat     = "text/plain;version=0.0.4"
	protobufFormat = expfmt.ProtoType + "; proto=" + expfmt.ProtoProtocol + "; encoding=delimited," + textFormat + ";q=0.5"
)

// Pods are those to read.
type Pods struct{ Canary, Stable []*corev1.Pod }

// Samples has one for each pod, the canary's first, with no counts yet.
func (p Pods) Samples() (samples []judge.Sample) {
	for i, pod := range slices.Concat(p.Canary, p.Stable) {
		sample := judge.Sample{Pod: pod.Name, Canary: i < len(p.Canary), ReadySince: health.ReadySince(pod), EarlyProbes: probes.BeforeReady(pod)}
		for _, status := range health.ContainerStatuses(pod) {
			sample.Restarts += status.RestartCount
		}
		samples = append(samples, sample)
	}
	return samples
}

// Reading is the counters of both sides, with the statuses and routes of all that the canary has failed.
type Reading struct {
	judge.Reading
	Failures []spec.FailedRequests
}

// Source gives the counters of both sides.
type Source interface {
	// Read does I/O. With an error, the reading still has whatever could be read.
	Read(context.Context, Pods) (Reading, error)
	// Observe gives the judge the usable samples of a reading. It fails if a canary pod is missing, since that may be the bad one.
	Observe(*judge.Traffic, judge.Rules, Reading, Pods) error
}

// Scraper reads the pods' own metrics through the API server.
type Scraper struct {
	Caller   *kube.PodCaller
	Endpoint kube.Endpoint
	Counter  Counter
}

// Read fails if any canary pod does not answer, or if none of stable's does.
func (s Scraper) Read(ctx context.Context, pods Pods) (Reading, error) {
	reading, samples := Reading{Reading: judge.Reading{At: time.Now()}}, pods.Samples()
	failures, failed := make([]error, len(samples)), make([][]spec.FailedRequests, len(samples))
	var scraping sync.WaitGroup
	for i := range samples {
		scraping.Go(func() {
			var read page
			read, failures[i] = s.count(ctx, &samples[i])
			samples[i].At, failed[i] = reading.At, s.Counter.failures(read.series)
		})
	}
	scraping.Wait()
	reading.Failures = slices.Concat(failed[:len(pods.Canary)]...)
	var failure error
	for i, sample := range samples {
		switch {
		case failures[i] == nil:
			reading.Samples = append(reading.Samples, sample)
		case failure == nil && (sample.Canary || !slices.Contains(failures[len(pods.Canary):], nil)):
			failure = fmt.Errorf("pod %s does not give its metrics at %s: %w", sample.Pod, s.Endpoint, failures[i])
		}
	}
	return reading, failure
}

// Observe leaves out a page that has lost its counts. Istio's agent answers without the application's part when that fails.
func (s Scraper) Observe(traffic *judge.Traffic, rules judge.Rules, reading Reading, _ Pods) (failure error) {
	reading.Samples = slices.DeleteFunc(reading.Samples, func(sample judge.Sample) bool {
		lost := sample.Errors.Requests == 0 && traffic.HasCounted(sample)
		if lost && sample.Canary {
			failure = fmt.Errorf("the page of pod %s at %s no longer has %s", sample.Pod, s.Endpoint, s.Counter.Requests)
		}
		return lost
	})
	traffic.Observe(rules, reading.Reading)
	return failure
}

// count scrapes the sample's pod, and fills in its counters.
func (s Scraper) count(ctx context.Context, sample *judge.Sample) (page, error) {
	format := textFormat
	if s.Counter.Native {
		format = protobufFormat
	}
	read, err := scrape(ctx, s.Caller, sample.Pod, &s.Endpoint, format, only(s.Counter.names()))
	s.Counter.Count(read.series, sample)
	return read, err
}

// A statusError is an HTTP status other than 200.
type statusError int

func (s statusError) Error() string {
	return fmt.Sprintf("it answered %d %s", int(s), http.StatusText(int(s)))
}

// scrape follows redirects on the same pod, and updates the endpoint to where they led.
func scrape(ctx context.Context, caller *kube.PodCaller, pod string, at *kube.Endpoint, format string, keep filter) (page, error) {
	ctx, cancel := context.WithTimeout(ctx, scrapeTimeout)
	defer cancel()
	for next, redirects := *at, 0; ; redirects++ {
		response, err := caller.Get(ctx, pod, next, format)
		if err != nil {
			return page{}, err
		}
		read, err := readAnswer(response, keep)
		_ = response.Body.Close() // it was only read
		to, redirected := caller.Redirected(response, next)
		if !redirected || redirects == maxRedirects {
			*at = next
			return read, err
		}
		next = to
	}
}

func readAnswer(response *http.Response, keep filter) (page, error) {
	switch format := expfmt.ResponseFormat(response.Header); {
	case response.StatusCode != http.StatusOK:
		return page{}, statusError(response.StatusCode)
	case format.FormatType() == expfmt.TypeProtoDelim:
		return readProtobuf(response.Body, format, keep)
	default:
		return readText(response.Body, keep)
	}
}
