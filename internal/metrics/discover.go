package metrics

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"

	"github.com/serin-rollouts/serin/internal/judge"
	"github.com/serin-rollouts/serin/internal/kube"
	"github.com/serin-rollouts/serin/spec"
)

const (
	mostEndpointsTried = 16
	// othersScrapes is a guess at how many a pod gets each second.
	othersScrapes = 0.1
)

// Found is where stable's request metrics are: in the pods at Endpoint, or in Prometheus under Labels.
type Found struct {
	Family   Family         `json:"family"`
	Endpoint *kube.Endpoint `json:"endpoint,omitempty"`
	Labels   *PodLabels     `json:"labels,omitempty"`
	// Overhead is for judge.Rules.
	Overhead float64 `json:"-"`
	// Sample is what they were when they were found.
	Sample judge.Sample `json:"-"`
}

// Search looks for request metrics in one of stable's pods.
type Search struct {
	Client   *kube.Client
	Pod      *corev1.Pod
	Services []corev1.Service
	Own      spec.Metrics
}

// Run returns nil if there is nothing to find, and an error if there was somewhere that it could not look.
func (s Search) Run(ctx context.Context) (*Found, error) {
	guesses := []string{usualPath, "/actuator/prometheus"}
	if s.Own.Path != "" {
		guesses = []string{s.Own.Path}
	}
	if s.Own.Port != 0 || s.Own.Path != "" {
		return s.try(ctx, endpointsAt(s.Pod, "", s.Own.Port, guesses...), false)
	}
	found, annotatedErr := s.try(ctx, annotated(s.Pod, s.Services), true)
	if found != nil {
		return found, nil
	}
	monitors, err := listMonitors(ctx, s.Client, s.Pod.Namespace)
	if err != nil {
		return nil, fmt.Errorf("list ServiceMonitors and PodMonitors: %w", err)
	}
	found, monitoredErr := s.try(ctx, monitored(s.Pod, s.Services, monitors), true)
	if found != nil {
		return found, nil
	}
	if found, err = s.try(ctx, endpointsAt(s.Pod, "", 0, guesses...), false); found != nil {
		return found, nil
	}
	return nil, cmp.Or(annotatedErr, monitoredErr, err)
}

// try looks at all of the endpoints at once. Declared ones were said to have metrics, and are not just guesses.
func (s Search) try(ctx context.Context, endpoints []kube.Endpoint, declared bool) (*Found, error) {
	endpoints = endpoints[:min(len(endpoints), mostEndpointsTried)]
	caller := s.Client.PodCaller(s.Pod.Namespace)
	defer caller.Close()
	found, failures := make([]*Found, len(endpoints)), make([]error, len(endpoints))
	var looking sync.WaitGroup
	for i, endpoint := range endpoints {
		looking.Go(func() { found[i], failures[i] = s.look(ctx, caller, endpoint, declared) })
	}
	looking.Wait()
	return cmp.Or(found...), cmp.Or(failures...)
}

func (s Search) look(ctx context.Context, caller *kube.PodCaller, at kube.Endpoint, declared bool) (found *Found, _ error) {
	families := candidateFamilies(s.Own, s.Pod.Spec)
	err := Reach(&at, func() error {
		series, err := scrape(ctx, caller, s.Pod.Name, at, names(families...))
		if family := recognise(families, series); family != nil {
			found = &Found{Family: *family, Endpoint: &at}
			found.Sample.Errors, found.Sample.Durations = family.Counter().Count(series)
		}
		return err
	})
	status, _ := errors.AsType[statusError](err)
	hidden := declared || Blocked(err) || errors.Is(err, errTooLarge) || status >= http.StatusInternalServerError ||
		status == http.StatusUnauthorized || status == http.StatusForbidden || status == http.StatusTooManyRequests
	switch {
	case found != nil && s.countsScrapes(ctx, caller, *found):
		found.Overhead = probesPerSecond(s.Pod.Spec) + othersScrapes
		return found, nil
	case err == nil || status == http.StatusNotFound || !hidden:
		return found, nil
	default:
		return nil, fmt.Errorf("pod %s at %s: %w", s.Pod.Name, at, err)
	}
}

// Reach calls through the pod proxy. If that is blocked, it switches the endpoint to port-forwarding and calls again.
func Reach(at *kube.Endpoint, call func() error) error {
	err := call()
	if !Blocked(err) {
		return err
	}
	at.Forward = true
	forwardErr := call()
	if !Blocked(forwardErr) {
		return forwardErr
	}
	return fmt.Errorf("through the pod proxy, %w; by port-forward, %w", err, forwardErr)
}

// Blocked tells a call that never got to the pod from one that found a port closed, or not speaking HTTP.
func Blocked(err error) bool {
	if _, answered := errors.AsType[statusError](err); err == nil || answered || errors.Is(err, errTooLarge) {
		return false
	}
	for _, sign := range []string{"connection refused", "connection reset", "malformed HTTP", "EOF", "server closed", "closed pipe", "parsing error"} {
		if strings.Contains(err.Error(), sign) && !errors.Is(err, context.DeadlineExceeded) {
			return false
		}
	}
	return true
}
