package sandbox

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"os"
	"strings"
	"time"

	"github.com/serin-rollouts/serin/sandbox/internal/controlplane"
	"github.com/serin-rollouts/serin/sandbox/internal/programs"
)

const prometheusConfig = `
global: {scrape_interval: %dms, evaluation_interval: 1s, scrape_timeout: 1s}
scrape_configs:
  - job_name: pods
    proxy_url: http://%s
    kubernetes_sd_configs: [{role: pod, kubeconfig_file: %q, namespaces: {names: [%q]}}]
    relabel_configs:
      - {source_labels: [__meta_kubernetes_pod_phase], regex: Running, action: keep}
      - {source_labels: [__meta_kubernetes_namespace], target_label: namespace}
      - {source_labels: [__meta_kubernetes_pod_name], target_label: pod}
`

// Prometheus is a real one, on loopback.
type Prometheus struct {
	URL string
	// Stop may be called more than once. Stopping the cluster calls it too.
	Stop func() error
}

// StartPrometheus returns one that scrapes the pods of a namespace, every second or more. More is further keys of its configuration.
func (c *Cluster) StartPrometheus(ctx context.Context, namespace string, every time.Duration, more ...string) (Prometheus, error) {
	program, err := programs.FindPrometheus(ctx, c.log.Writer())
	if err != nil {
		return Prometheus{}, err
	}
	dir, err := os.MkdirTemp(c.dir, "prometheus-")
	if err != nil {
		return Prometheus{}, err
	}
	c.mu.Lock()
	proxy, err := c.serve("tcp", "127.0.0.1:0", http.HandlerFunc(c.proxyScrape))
	plane := controlplane.New(dir, programs.Paths{})
	c.onStop(plane.Stop)
	c.mu.Unlock()
	if err != nil {
		return Prometheus{}, err
	}
	config := fmt.Sprintf(prometheusConfig, every.Milliseconds(), proxy, c.Kubeconfig, namespace) + strings.Join(more, "\n")
	url, err := plane.StartPrometheus(ctx, program, config)
	if err != nil {
		return Prometheus{}, errors.Join(fmt.Errorf("start Prometheus: %w", err), plane.Stop())
	}
	return Prometheus{URL: url, Stop: plane.Stop}, nil
}

// proxyScrape answers for the pod, whose address is made up.
func (c *Cluster) proxyScrape(w http.ResponseWriter, r *http.Request) {
	address, err := netip.ParseAddrPort(r.URL.Host)
	if pod := c.pods(address); err == nil && pod != nil {
		pod.ServeHTTP(w, r)
		return
	}
	http.Error(w, "connection refused", http.StatusBadGateway)
}
