package metrics

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"

	"github.com/serin-rollouts/serin/internal/judge"
	"github.com/serin-rollouts/serin/internal/kube"
	"github.com/serin-rollouts/serin/internal/probes"
	"github.com/serin-rollouts/serin/spec"
)

const (
	endpointsAtOnce = 16
	// guessingTime bounds the search on ports and paths that nothing in the pod points to.
	guessingTime = 8 * time.Second
)

// Found is where stable's request metrics are: in the pods at Endpoint, or in Prometheus under Labels.
type Found struct {
	Family   Family         `json:"family"`
	Endpoint *kube.Endpoint `json:"endpoint,omitempty"`
	Labels   *PodLabels     `json:"labels,omitempty"`
	// Interval is how often Prometheus scrapes them, if that is known.
	Interval time.Duration `json:"interval,omitempty"`

	Overhead Overhead `json:"-"`
	// SeveralProcesses is set if more than one process answers on the port, and Mixed if the page does not say which did.
	SeveralProcesses bool `json:"-"`
	Mixed            bool `json:"-"`
	// Sample has the counts at the time of the search.
	Sample judge.Sample `json:"-"`

	// suspectProbes are the probes that the metric's labels may not tell from users' requests.
	suspectProbes []probes.Probe
}

// Where says in words where the metrics are read.
func (f *Found) Where() string {
	switch {
	case f.Endpoint == nil:
		return "in Prometheus"
	case f.Endpoint.Forward:
		return "from the pods at " + f.Endpoint.String() + ", by port-forward"
	default:
		return "from the pods at " + f.Endpoint.String()
	}
}

// Search looks for request metrics in one of stable's pods.
type Search struct {
	Client   *kube.Client
	Pod      *corev1.Pod
	Services []corev1.Service
	Named    spec.Metrics

	// Tried has the endpoints that Run has scraped, without its guesses.
	Tried  []kube.Endpoint
	caller *kube.PodCaller
}

// An expectation is how sure Serin is that an endpoint has metrics, and so what a failure there means.
type expectation int

const (
	// A guessed endpoint that fails in any way has no metrics.
	guessed expectation = iota
	// A usual one has none if it is closed or answers 404. After any other failure it may have some.
	usual
	// A declared one, named by an annotation or a monitor, must answer.
	declared
)

// Run returns nil if the pod has no request metrics, and an error if an endpoint that may have them could not be read.
func (s *Search) Run(ctx context.Context) (*Found, error) {
	s.caller = s.Client.PodCaller(s.Pod.Namespace)
	defer s.caller.Close()
	found, err := s.find(ctx)
	if found == nil {
		return nil, err
	}
	return found, s.inspect(ctx, found)
}

func (s *Search) find(ctx context.Context) (*Found, error) {
	ports := portsOf(s.Pod, s.Services)
	if s.Named.Port != 0 {
		ports = []int32{s.Named.Port}
	}
	if s.Named.Path != "" {
		return s.try(ctx, endpointsAt(s.Pod, "", ports, s.Named.Path), usual)
	}
	if s.Named.Port != 0 {
		return s.try(ctx, endpointsAt(s.Pod, "", ports, slices.Concat(usualPaths, rarerPaths)...), usual)
	}
	found, annotatedErr := s.try(ctx, annotated(s.Pod, s.Services), declared)
	if found != nil {
		return found, nil
	}
	monitors, err := listMonitors(ctx, s.Client, s.Pod.Namespace)
	if err != nil {
		return nil, fmt.Errorf("list ServiceMonitors and PodMonitors: %w", err)
	}
	found, monitoredErr := s.try(ctx, monitored(s.Pod, s.Services, monitors), declared)
	if found != nil {
		return found, nil
	}
	found, usualErr := s.try(ctx, endpointsAt(s.Pod, "", ports, usualPaths...), usual)
	if found != nil {
		return found, nil
	}
	ctx, cancel := context.WithTimeout(ctx, guessingTime)
	defer cancel()
	found, guessedErr := s.try(ctx, slices.Concat(endpointsAt(s.Pod, "", ports, rarerPaths...), libraryEndpoints), guessed)
	if found != nil {
		return found, nil
	}
	return nil, cmp.Or(annotatedErr, monitoredErr, usualErr, guessedErr)
}

// try scrapes the endpoints at the same time, and prefers one that has counted requests.
func (s *Search) try(ctx context.Context, endpoints []kube.Endpoint, expected expectation) (*Found, error) {
	var fresh []kube.Endpoint
	for _, endpoint := range endpoints {
		if !slices.Contains(s.Tried, endpoint) && !slices.Contains(fresh, endpoint) {
			fresh = append(fresh, endpoint)
		}
	}
	if expected != guessed {
		s.Tried = append(s.Tried, fresh...)
	}
	found, failures := make([]*Found, len(fresh)), make([]error, len(fresh))
	var looking errgroup.Group
	looking.SetLimit(endpointsAtOnce)
	for i, endpoint := range fresh {
		looking.Go(func() error {
			found[i], failures[i] = s.tryEndpoint(ctx, endpoint, expected)
			return nil
		})
	}
	_ = looking.Wait() // each has its own error
	if i := slices.IndexFunc(found, func(f *Found) bool { return f != nil && f.Sample.Errors.Requests > 0 }); i >= 0 {
		return found[i], nil
	}
	return cmp.Or(found...), cmp.Or(failures...)
}

func (s *Search) tryEndpoint(ctx context.Context, at kube.Endpoint, expected expectation) (*Found, error) {
	var read page
	err := CallPod(&at, func() (err error) {
		read, err = scrape(ctx, s.caller, s.Pod.Name, &at, textFormat, survey())
		return err
	})
	family, misnamed := recognise(read, s.Named, probes.Of(s.Pod.Spec), at.Path)
	switch {
	case misnamed != nil:
		return nil, misnamed
	case family != nil:
		found := &Found{Family: *family, Endpoint: &at}
		family.Counter().Count(read.series, &found.Sample)
		found.Overhead, found.suspectProbes = assumedOverhead(*family, read.series, s.Pod)
		found.Family.Native = family.MeanOnly && len(read.byName()[family.Durations+bucketSuffix]) > 0
		return found, nil
	case mayHaveMetrics(err, expected):
		return nil, fmt.Errorf("pod %s at %s: %w", s.Pod.Name, at, err)
	default:
		return nil, nil
	}
}

// mayHaveMetrics reports whether an endpoint may have request metrics, although its scrape failed with this error.
func mayHaveMetrics(err error, expected expectation) bool {
	status, answered := errors.AsType[statusError](err)
	malformed, isMalformed := errors.AsType[*syntaxError](err)
	switch {
	case err == nil, status == http.StatusNotFound, expected == guessed:
		return false
	case isMalformed: // any page that is not metrics, such as HTML, has such lines
		return mayCountRequests(malformed.metric)
	case expected == declared, errors.Is(err, errTooLarge):
		return true
	case answered:
		return status >= http.StatusInternalServerError || status == http.StatusUnauthorized || status == http.StatusForbidden ||
			status == http.StatusTooManyRequests
	default:
		return Unreachable(err)
	}
}

// inspect reads the page as the checks will, and tests whether it counts scrapes and probes as requests.
func (s *Search) inspect(ctx context.Context, found *Found) error {
	if found.Family.Native { // its text has only the bucket +Inf
		found.Family.MeanOnly = false
	}
	scraper := Scraper{Caller: s.caller, Endpoint: *found.Endpoint, Counter: found.Family.Counter()}
	found.Sample = judge.Sample{Pod: s.Pod.Name}
	if _, err := scraper.count(ctx, &found.Sample); err != nil {
		return fmt.Errorf("pod %s at %s: %w", s.Pod.Name, found.Endpoint, err)
	}
	if found.Family.Native && len(found.Sample.Durations.Bounds) == 0 {
		found.Family.Native, found.Family.MeanOnly = false, true
	}
	experiment := experiment{scraper: scraper, pod: s.Pod}
	found.SeveralProcesses, found.Mixed = experiment.processes(ctx, found.Sample)
	if !found.SeveralProcesses { // else a rise may be another process's count
		found.Overhead = experiment.overhead(ctx, found.suspectProbes)
	}
	return nil
}

// CallPod calls through the pod proxy. If that gets no answer, it tries a port-forward, and switches the endpoint to that if it does.
// A port may look closed to the proxy only: one that listens on localhost, or that a NetworkPolicy or a mesh guards.
func CallPod(at *kube.Endpoint, call func() error) error {
	err := call()
	if !Unreachable(err) && !isNoHTTP(err) {
		return err
	}
	at.Forward = true
	forwardErr := call()
	switch {
	case isNoHTTP(err) && (Unreachable(forwardErr) || isNoHTTP(forwardErr)):
		at.Forward = false
		return err
	case Unreachable(forwardErr):
		return fmt.Errorf("through the pod proxy, %w; by port-forward, %w", err, forwardErr)
	default:
		return forwardErr
	}
}

func isA[E error](err error) bool {
	_, is := errors.AsType[E](err)
	return is
}

func isNoHTTP(err error) bool { return isA[*kube.NoHTTPError](err) }

// Unreachable reports whether a call never got to the pod, or its answer never came whole.
func Unreachable(err error) bool {
	return err != nil && !isA[statusError](err) && !isA[*syntaxError](err) && !isNoHTTP(err) && !errors.Is(err, errTooLarge)
}
