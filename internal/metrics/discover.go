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
	// guessingTime bounds the search in places that nothing points to.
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
	// SeveralProcesses is set if more than one answers on the port, and Mixed if the page does not tell which.
	SeveralProcesses bool `json:"-"`
	Mixed            bool `json:"-"`
	// Sample is what they were when they were found.
	Sample judge.Sample `json:"-"`

	// suspects are the probes that its labels may not tell from users' requests.
	suspects []probes.Probe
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
	Own      spec.Metrics

	// Tried has the endpoints at which Run has looked for a reason, and not on a guess.
	Tried  []kube.Endpoint
	caller *kube.PodCaller
}

// An expectation is how sure Serin is that an endpoint has metrics, and so what a failure there means.
type expectation int

const (
	// A guess that fails in any way has no metrics.
	guessed expectation = iota
	// A usual place has none if it is closed or answers 404. Anything else may hide some.
	usual
	// A declared one must answer.
	declared
)

// Run returns nil if there is nothing to find, and an error if there was somewhere that it could not look.
func (s *Search) Run(ctx context.Context) (*Found, error) {
	s.caller = s.Client.PodCaller(s.Pod.Namespace)
	defer s.caller.Close()
	found, err := s.find(ctx)
	if found == nil {
		return nil, err
	}
	return found, s.study(ctx, found)
}

func (s *Search) find(ctx context.Context) (*Found, error) {
	ports := portsOf(s.Pod, s.Services)
	if s.Own.Port != 0 {
		ports = []int32{s.Own.Port}
	}
	if s.Own.Path != "" {
		return s.try(ctx, endpointsAt(s.Pod, "", ports, s.Own.Path), usual)
	}
	if s.Own.Port != 0 {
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

// try looks at the endpoints side by side, and prefers one that has counted requests.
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
			found[i], failures[i] = s.look(ctx, endpoint, expected)
			return nil
		})
	}
	_ = looking.Wait() // each has its own error
	if i := slices.IndexFunc(found, func(f *Found) bool { return f != nil && f.Sample.Errors.Requests > 0 }); i >= 0 {
		return found[i], nil
	}
	return cmp.Or(found...), cmp.Or(failures...)
}

func (s *Search) look(ctx context.Context, at kube.Endpoint, expected expectation) (*Found, error) {
	var read page
	err := Reach(&at, func() (err error) {
		read, err = scrape(ctx, s.caller, s.Pod.Name, &at, textFormat, survey())
		return err
	})
	family, misnamed := recognise(read, s.Own, probes.Of(s.Pod.Spec), at.Path)
	switch {
	case misnamed != nil:
		return nil, misnamed
	case family != nil:
		found := &Found{Family: *family, Endpoint: &at}
		family.Counter().Count(read.series, &found.Sample)
		found.Overhead, found.suspects = assumedOverhead(*family, read.series, s.Pod)
		found.Family.Native = family.MeanOnly && len(read.byName()[family.Durations+bucketSuffix]) > 0
		return found, nil
	case hides(err, expected):
		return nil, fmt.Errorf("pod %s at %s: %w", s.Pod.Name, at, err)
	default:
		return nil, nil
	}
}

// hides reports whether the failure of a scrape leaves it open that the endpoint has request metrics.
func hides(err error, expected expectation) bool {
	status, answered := errors.AsType[statusError](err)
	spoilt, isSpoilt := errors.AsType[*syntaxError](err)
	switch {
	case err == nil, status == http.StatusNotFound, expected == guessed:
		return false
	case isSpoilt: // any page that is not metrics is spoilt somewhere
		return mayCountRequests(spoilt.metric)
	case expected == declared, errors.Is(err, errTooLarge):
		return true
	case answered:
		return status >= http.StatusInternalServerError || status == http.StatusUnauthorized || status == http.StatusForbidden ||
			status == http.StatusTooManyRequests
	default:
		return Blocked(err)
	}
}

// study reads the page as the checks will, and tries what it counts besides users' requests.
func (s *Search) study(ctx context.Context, found *Found) error {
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
	trial := trial{scraper: scraper, pod: s.Pod}
	found.SeveralProcesses, found.Mixed = trial.processes(ctx, found.Sample)
	if !found.SeveralProcesses { // else a rise may be another process's count
		found.Overhead = trial.overhead(ctx, found.suspects)
	}
	return nil
}

// Reach calls through the pod proxy. If that gets no answer, it tries a port-forward, and switches the endpoint to that if it does.
// A port may look closed to the proxy only: one that listens on localhost, or that a NetworkPolicy or a mesh guards.
func Reach(at *kube.Endpoint, call func() error) error {
	err := call()
	if !Blocked(err) && !isNoHTTP(err) {
		return err
	}
	at.Forward = true
	forwardErr := call()
	switch {
	case isNoHTTP(err) && (Blocked(forwardErr) || isNoHTTP(forwardErr)):
		at.Forward = false
		return err
	case Blocked(forwardErr):
		return fmt.Errorf("through the pod proxy, %w; by port-forward, %w", err, forwardErr)
	default:
		return forwardErr
	}
}

func isNoHTTP(err error) bool {
	_, noHTTP := errors.AsType[*kube.NoHTTPError](err)
	return noHTTP
}

// Blocked reports a call that never got to the pod, or whose answer never came whole.
func Blocked(err error) bool {
	_, answered := errors.AsType[statusError](err)
	_, spoilt := errors.AsType[*syntaxError](err)
	return err != nil && !answered && !spoilt && !isNoHTTP(err) && !errors.Is(err, errTooLarge)
}
