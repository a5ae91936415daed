package host

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"

	"github.com/serin-rollouts/serin/activities"
)

const readyTimeout = 2 * time.Second

// monitor is a worker's health and metrics endpoints.
type monitor struct {
	registry    *prometheus.Registry
	rollouts    *prometheus.CounterVec
	durations   *prometheus.HistogramVec
	rollingBack prometheus.Histogram
}

func newMonitor() *monitor {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	with := promauto.With(registry)
	return &monitor{
		registry: registry,
		rollouts: with.NewCounterVec(prometheus.CounterOpts{Name: "serin_rollouts_total", Help: "Rollouts that have ended on this worker."},
			[]string{"outcome", "cause"}),
		durations: with.NewHistogramVec(prometheus.HistogramOpts{
			Name: "serin_rollout_duration_seconds", Help: "From a rollout's start to its end.", Buckets: prometheus.ExponentialBuckets(5, 2, 15),
		}, []string{"outcome"}),
		rollingBack: with.NewHistogram(prometheus.HistogramOpts{
			Name: "serin_rollback_duration_seconds", Help: "From the decision to roll back until the canary has no traffic.",
			Buckets: prometheus.ExponentialBuckets(0.05, 2, 14),
		}),
	}
}

func (m *monitor) count(ended activities.Ended) {
	outcome := string(cmp.Or(ended.Outcome, "error"))
	m.rollouts.WithLabelValues(outcome, string(ended.Cause)).Inc()
	m.durations.WithLabelValues(outcome).Observe(ended.Took.Seconds())
	if ended.RollbackTook > 0 {
		m.rollingBack.Observe(ended.RollbackTook.Seconds())
	}
}

// serve returns once it listens. Liveness does not depend on Temporal, since a restart would not mend that.
func (m *monitor) serve(address string, temporal client.Client) (*http.Server, error) {
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(m.registry, promhttp.HandlerOpts{}))
	mux.HandleFunc("GET /healthz", func(http.ResponseWriter, *http.Request) {})
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeout(r.Context(), readyTimeout)
		defer cancel()
		if _, err := temporal.WorkflowService().GetSystemInfo(ctx, &workflowservice.GetSystemInfoRequest{}); err != nil {
			http.Error(w, "Temporal does not answer", http.StatusServiceUnavailable)
		}
	})
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("--listen: %w", err)
	}
	server := &http.Server{Addr: listener.Addr().String(), Handler: mux, ReadHeaderTimeout: time.Minute}
	go func() { _ = server.Serve(listener) }() // the probes tell if it ends early
	return server, nil
}

// probe is the health check for an image that has no other program.
func probe(ctx context.Context, address string) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+address+"/readyz", nil)
	if err != nil {
		return err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	if response.StatusCode != http.StatusOK {
		err = fmt.Errorf("the worker at %s is not ready", address)
	}
	return errors.Join(err, response.Body.Close())
}
