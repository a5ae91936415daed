package flagger

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/serin-rollouts/serin/starter/internal/convert"
)

// These types have only the keys that are converted. keys.go says what becomes of the others.

type canary struct {
	metav1.TypeMeta
	Metadata convert.Metadata `json:"metadata"`
	Spec     settings         `json:"spec"`
}

type settings struct {
	Provider                string    `json:"provider"`
	MetricsServer           string    `json:"metricsServer"`
	TargetRef               reference `json:"targetRef"`
	IngressRef              reference `json:"ingressRef"`
	ProgressDeadlineSeconds *int32    `json:"progressDeadlineSeconds"`
	Service                 struct {
		Name string `json:"name"`
	} `json:"service"`
	Analysis *analysis `json:"analysis"`
	// CanaryAnalysis is the older name of Analysis.
	CanaryAnalysis *analysis `json:"canaryAnalysis"`
}

type reference struct {
	metav1.TypeMeta
	Name string `json:"name"`
}

type analysis struct {
	Interval     string    `json:"interval"`
	Iterations   int32     `json:"iterations"`
	Mirror       bool      `json:"mirror"`
	MirrorWeight int32     `json:"mirrorWeight"`
	MaxWeight    int32     `json:"maxWeight"`
	StepWeight   int32     `json:"stepWeight"`
	StepWeights  []int32   `json:"stepWeights"`
	Match        []match   `json:"match"`
	Metrics      []metric  `json:"metrics"`
	Webhooks     []webhook `json:"webhooks"`
}

type match struct {
	Headers map[string]struct {
		Exact  string `json:"exact"`
		Prefix string `json:"prefix"`
		Suffix string `json:"suffix"`
		Regex  string `json:"regex"`
	} `json:"headers"`
}

type metric struct {
	Name           string   `json:"name"`
	Interval       string   `json:"interval"`
	Threshold      *float64 `json:"threshold"`
	ThresholdRange *limits  `json:"thresholdRange"`
	Query          string   `json:"query"`
	TemplateRef    *struct {
		reference
		Namespace string `json:"namespace"`
	} `json:"templateRef"`
	TemplateVariables map[string]string `json:"templateVariables"`
}

type limits struct {
	Min *float64 `json:"min"`
	Max *float64 `json:"max"`
}

type webhook struct {
	Name     string `json:"name"`
	Type     string `json:"type"`
	URL      string `json:"url"`
	Timeout  string `json:"timeout"`
	Metadata struct {
		// Type and Cmd are for Flagger's load tester.
		Type string `json:"type"`
		Cmd  string `json:"cmd"`
	} `json:"metadata"`
}

type metricTemplate struct {
	metav1.TypeMeta
	Metadata convert.Metadata `json:"metadata"`
	Spec     struct {
		Query    string `json:"query"`
		Provider struct {
			Type      string              `json:"type"`
			Address   string              `json:"address"`
			Headers   map[string][]string `json:"headers"`
			SecretRef struct {
				Name string `json:"name"`
			} `json:"secretRef"`
		} `json:"provider"`
	} `json:"spec"`
}
