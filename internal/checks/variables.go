package checks

import (
	"fmt"
	"strings"
	"text/template"

	"github.com/serin-rollouts/serin/internal/metrics"
)

// Variables are what a query or a URL may name, as in {{.Namespace}}.
type Variables struct {
	Namespace  string `json:"namespace"`
	Deployment string `json:"deployment"`
	ID         string `json:"id"`
	// Canary names its Deployment, and CanaryHost its own Service.
	Canary     string `json:"canary"`
	CanaryHost string `json:"canaryHost,omitempty"`
	// These are regular expressions for each side's pods.
	CanaryPods string `json:"-"`
	StablePods string `json:"-"`
}

func (v Variables) with(pods metrics.Pods) Variables {
	v.CanaryPods, v.StablePods = metrics.NamePattern(pods.Canary), metrics.NamePattern(pods.Stable)
	return v
}

func (v Variables) fill(text string) (string, error) {
	var filled strings.Builder
	parsed, err := template.New("").Parse(text)
	if err == nil {
		err = parsed.Execute(&filled, v)
	}
	if err != nil {
		reason := strings.TrimSuffix(err.Error()[strings.LastIndex(err.Error(), ": ")+2:], " in type checks.Variables")
		return "", fmt.Errorf("%s: the variables are {{.Namespace}}, {{.Deployment}}, {{.ID}}, {{.Canary}}, {{.CanaryHost}}, "+
			"{{.CanaryPods}} and {{.StablePods}}", reason)
	}
	return filled.String(), nil
}
