// Package checks plans and runs the checks that judge a canary beyond the health of its pods.
//
// Each kind of check has a file, and a line in kinds.go. Each source that several checks share has a file too.
package checks

import (
	"cmp"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/serin-rollouts/serin/internal/judge"
	"github.com/serin-rollouts/serin/internal/kube"
	"github.com/serin-rollouts/serin/internal/metrics"
	"github.com/serin-rollouts/serin/internal/words"
	"github.com/serin-rollouts/serin/spec"
)

const maxMessage = 500

// Plan is the checks that will run beside the steps. Jobs are not among them: the workflow runs those.
type Plan struct {
	Checks []Check `json:"checks,omitempty"`
	// Primary is the source whose counts must prove the canary, and Rules are for it. Empty means the request metrics.
	Primary Source           `json:"primary,omitempty"`
	Rules   judge.Rules      `json:"rules"`
	Metrics *metrics.Found   `json:"metrics,omitempty"`
	Gateway *metrics.Gateway `json:"gateway,omitempty"`
	Logs    *LogsPlan        `json:"logs,omitempty"`

	Prometheus *spec.Prometheus `json:"prometheus,omitempty"`
	// NoCache is as in metrics.Prometheus.
	NoCache   bool      `json:"noCache,omitempty"`
	Variables Variables `json:"variables"`
	// StablePods selects the pods of stable's planned ReplicaSet.
	StablePods      string        `json:"stablePods"`
	EvidenceTimeout spec.Duration `json:"evidenceTimeout"`
	// ByPods is set if each ready pod is meant to get the same share. Weights has each step's if a route divides the requests.
	ByPods  bool    `json:"byPods,omitempty"`
	Weights []int32 `json:"weights,omitempty"`
	// AsksWhenSkipping is set if a rollout whose steps are skipped still asks the checks for their doubts before it promotes.
	AsksWhenSkipping bool `json:"asksWhenSkipping,omitempty"`
	// Scaling is set when the pods are compared with their own past.
	Scaling bool `json:"scaling,omitempty"`
	// Baking is set when the promoted pods are compared with what stable did before.
	Baking bool `json:"baking,omitempty"`
	// Firing says which alerts hold the start back, if any.
	Firing string `json:"firing,omitempty"`
}

func (p Plan) primary() Source { return cmp.Or(p.Primary, FromMetrics) }

func (p Plan) afterWarmup() string {
	return "after a warm-up of " + spec.Duration(p.Rules.Warmup).String()
}

// indexOf returns -1 if the plan has no check of that kind.
func (p Plan) indexOf(kind spec.CheckKind) int {
	return slices.IndexFunc(p.Checks, func(check Check) bool { return check.Kind() == kind })
}

// Check is a spec.Check that is valid and has its defaults, with what planning has added.
type Check struct {
	spec.Check
	// BestEffort fails on evidence of harm, waits while it is in doubt, and needs no proof.
	BestEffort bool `json:"bestEffort,omitempty"`
	// Source feeds a built-in check. Empty means the request metrics.
	Source Source `json:"source,omitempty"`
	// Endpoint is where an http check with a path goes.
	Endpoint kube.Endpoint `json:"endpoint,omitzero"`
	// Compared is the index of a compare check's rule.
	Compared int `json:"compared,omitempty"`
	// Ignored are the IDs of the alerts that were firing when the rollout was allowed to start.
	Ignored []string `json:"ignored,omitempty"`
}

// Source is something that is read once for several checks.
type Source string

// The sources.
const (
	FromMetrics Source = "metrics"
	FromLogs    Source = "logs"
	FromGateway Source = "gateway"
	FromUsage   Source = "usage"
)

func (c Check) source() Source { return cmp.Or(c.Source, FromMetrics) }

// Access is how checks reach the cluster, secrets and URLs.
type Access struct {
	Client *kube.Client
	Secret func(_ spec.Secret, sentTo string) (string, error)
	// Permit fails for a URL that may not be called.
	Permit func(address string) error
	// Proxy is the HTTP proxy of whoever started the rollout, for addresses outside the cluster.
	Proxy func(*http.Request) (*url.URL, error)
	// Redact hides the values of the pods' environment variables in their logs and labels.
	Redact func(string) string
}

func (a Access) connect(namespace string, config spec.Prometheus) (*metrics.Prometheus, error) {
	if err := a.Permit(config.URL); err != nil {
		return nil, err
	}
	return metrics.Connect(a.Client, a.Direct(), namespace, config, a.Secret)
}

// Direct returns a new transport, whose idle connections the caller must close.
func (a Access) Direct() *http.Transport {
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.Proxy = a.Proxy
	return transport
}

// address fills in a check's URL. The canary's own Service is always permitted.
func (a Access) address(check spec.HTTPCheck, variables Variables) (string, error) {
	address, err := variables.fill(check.URL)
	if err != nil {
		return "", err
	}
	parsed, err := url.Parse(address)
	if err == nil && variables.CanaryHost != "" && parsed.Hostname() == variables.CanaryHost {
		return address, nil
	}
	return address, a.Permit(address)
}

// errorLine makes an error from another system safe to store and print.
func errorLine(err error) string { return words.Line(err.Error(), maxMessage) }

func firstN[S ~[]E, E any](all S, n int) S { return all[:min(len(all), n)] }

func asDuration(seconds float64) spec.Duration {
	return spec.Duration(time.Duration(seconds * float64(time.Second)).Round(time.Microsecond))
}
