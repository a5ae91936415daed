// Package kanary converts KanaryDeployment files into rollouts. Its names are exported for Serin's own programs.
package kanary

import (
	"encoding/json"
	"errors"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/serin-rollouts/serin/internal/manifest"
	"github.com/serin-rollouts/serin/spec"
)

const group = "kanary.k8s-operators.dev"

// Is reports whether the document is a KanaryDeployment.
func Is(document manifest.Document) bool {
	return document.Group() == group && document.Kind == "KanaryDeployment"
}

type file struct {
	metav1.TypeMeta
	Metadata metav1.ObjectMeta `json:"metadata"`
	Spec     settings          `json:"spec"`
	Status   manifest.Unread   `json:"status"`
}

type settings struct {
	Template       deployment `json:"template"`
	DeploymentName string     `json:"deploymentName"`
	ServiceName    string     `json:"serviceName"`
	Schedule       string     `json:"schedule"`
	Scale          struct {
		Static struct {
			Replicas *int32 `json:"replicas"`
		} `json:"static"`
		HPA *struct {
			MinReplicas int32                      `json:"minReplicas"`
			MaxReplicas int32                      `json:"maxReplicas"`
			Metrics     []autoscalingv1.MetricSpec `json:"metrics"`
		} `json:"hpa"`
	} `json:"scale"`
	Traffic struct {
		Source        string          `json:"source"`
		KanaryService string          `json:"kanaryService"`
		Mirror        manifest.Unread `json:"mirror"`
	} `json:"traffic"`
	Validations *validations `json:"validations"`
	// These two are spellings from Kanary's own README, which its operator ignored.
	Validation *validations `json:"validation"`
	Items      []item       `json:"items"`
}

type deployment struct {
	metav1.TypeMeta
	Metadata metav1.ObjectMeta `json:"metadata"`
	Spec     struct {
		appsv1.DeploymentSpec
		RollbackTo manifest.Unread `json:"rollbackTo"`
	} `json:"spec"`
	Status manifest.Unread `json:"status"`
}

type validations struct {
	InitialDelay      spec.Duration  `json:"initialDelay"`
	ValidationPeriod  *spec.Duration `json:"validationPeriod"`
	MaxIntervalPeriod *spec.Duration `json:"maxIntervalPeriod"`
	NoUpdate          bool           `json:"noUpdate"`
	Items             []item         `json:"items"`
	// An older file has its one item here.
	item
}

type item struct {
	Manual     *manual     `json:"manual" manifest:"bare"`
	LabelWatch *labelWatch `json:"labelWatch"`
	PromQL     *promQL     `json:"promQL"`
}

type manual struct {
	Status              string `json:"status"`
	StatusAfterDeadline string `json:"statusAfterDeadline"`
}

type labelWatch struct {
	Pods       selector `json:"podInvalidationLabels"`
	Deployment selector `json:"deploymentInvalidationLabels"`
}

type promQL struct {
	PrometheusService string `json:"prometheusService"`
	Query             string `json:"query"`
	PodNameKey        string `json:"podNamekey"`
	AllPodsQuery      bool   `json:"allPodsQuery"`
	ValueInRange      *struct {
		Min *float64 `json:"min"`
		Max *float64 `json:"max"`
	} `json:"valueInRange"`
	Deviation *struct {
		MaxPercent *float64 `json:"maxDeviationPercent"`
	} `json:"continuousValueDeviation"`
	Discrete *struct {
		Key       string   `json:"key"`
		Good      []string `json:"goodValues"`
		Bad       []string `json:"badValues"`
		Tolerance int32    `json:"tolerance"`
	} `json:"discreteValueOutOfList"`
}

// selector is as for kubectl -l.
type selector string

// UnmarshalJSON takes a LabelSelector, or plain labels as Kanary's README has them.
func (s *selector) UnmarshalJSON(data []byte) error {
	var keys map[string]json.RawMessage
	if json.Unmarshal(data, &keys) != nil {
		return errors.New("write labels here, as in {alert: firing}")
	}
	if keys == nil {
		return nil
	}
	whole := metav1.LabelSelector{MatchLabels: map[string]string{}}
	labels := keys
	if keys["matchLabels"] != nil || keys["matchExpressions"] != nil {
		labels = nil
		for key, into := range map[string]any{"matchLabels": &labels, "matchExpressions": &whole.MatchExpressions} {
			if keys[key] != nil && json.Unmarshal(keys[key], into) != nil {
				return fmt.Errorf("%s is not as in a label selector", key)
			}
		}
	}
	for key, value := range labels {
		text := string(value) // a number or true, unless it is a string
		_ = json.Unmarshal(value, &text)
		whole.MatchLabels[key] = text
	}
	parsed, err := metav1.LabelSelectorAsSelector(&whole)
	if err == nil && parsed.Empty() {
		return errors.New("an empty selector matches everything, so the canary could never pass: give it a label, or leave it out")
	}
	if err == nil {
		*s = selector(parsed.String())
	}
	return err
}
