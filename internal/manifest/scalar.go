package manifest

import (
	"encoding/base64"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

var metricSources = []string{"Resource", "ContainerResource", "Pods", "Object", "External"}

// Choices has the spelling of Kubernetes's enums, which files may write in any case.
var Choices = map[reflect.Type][]string{
	reflect.TypeFor[autoscalingv1.MetricSourceType]():     metricSources,
	reflect.TypeFor[autoscalingv2.MetricSourceType]():     metricSources,
	reflect.TypeFor[autoscalingv2.MetricTargetType]():     {"Utilization", "Value", "AverageValue"},
	reflect.TypeFor[autoscalingv2.ScalingPolicySelect]():  {"Max", "Min", "Disabled"},
	reflect.TypeFor[autoscalingv2.HPAScalingPolicyType](): {"Pods", "Percent"},
	reflect.TypeFor[corev1.PullPolicy]():                  {"Always", "IfNotPresent", "Never"},
	reflect.TypeFor[corev1.Protocol]():                    {"TCP", "UDP", "SCTP"},
	reflect.TypeFor[corev1.RestartPolicy]():               {"Always", "OnFailure", "Never"},
	reflect.TypeFor[corev1.URIScheme]():                   {"HTTP", "HTTPS"},
	reflect.TypeFor[metav1.LabelSelectorOperator]():       {"In", "NotIn", "Exists", "DoesNotExist"},
}

// scalar returns the value, or else what was wanted. It never quotes the value, which may be a secret.
func scalar(node *yaml.Node, kind reflect.Type, path string) (value any, wanted string) {
	text, plain := node.Value, node.Kind == yaml.ScalarNode
	switch zero := reflect.Zero(kind); {
	case kind.Kind() == reflect.String && plain:
		if i := slices.IndexFunc(Choices[kind], func(choice string) bool { return strings.EqualFold(choice, text) }); i >= 0 {
			return Choices[kind][i], ""
		}
		return text, ""
	case kind.Kind() == reflect.Bool:
		if truth, ok := boolean(text); ok && plain {
			return truth, ""
		}
		return nil, "true or false"
	case zero.CanInt():
		if strings.HasSuffix(path, "Utilization") || strings.HasSuffix(path, "Percentage") {
			text = strings.TrimSuffix(text, "%")
		}
		if number, err := strconv.ParseInt(text, 0, 64); err == nil && plain && !zero.OverflowInt(number) {
			return number, ""
		}
		return nil, "a whole number"
	case zero.CanFloat():
		if number, err := strconv.ParseFloat(text, 64); err == nil && plain && isFinite(number) {
			return number, ""
		}
		return nil, "a number"
	case kind.Kind() == reflect.Slice:
		if data, err := base64.StdEncoding.DecodeString(text); err == nil && plain {
			return data, ""
		}
		return nil, "base64"
	default:
		return nil, "text, in quotes if it begins with { or [,"
	}
}

// fixForKubectl is empty if kubectl, which infers a scalar's type from its text, reads the same value.
func fixForKubectl(node *yaml.Node, value any) string {
	looks, looksLikeText := untyped(node).(string)
	switch value := value.(type) {
	case string:
		if !looksLikeText {
			return "put this in quotes, as it is text and looks like a number or like true or false"
		}
		if value != looks {
			return "write " + value
		}
	case bool, int64, float64:
		if looksLikeText {
			return "write this with no quotes and no unit"
		}
	}
	return ""
}

func isFinite(number float64) bool { return !math.IsNaN(number) && !math.IsInf(number, 0) }

// boolean knows YAML 1.1's words too, as kubectl does.
func boolean(text string) (truth, ok bool) {
	text = strings.ToLower(text)
	truth = slices.Contains([]string{"true", "yes", "on", "y"}, text)
	return truth, truth || slices.Contains([]string{"false", "no", "off", "n"}, text)
}

// untyped is the JSON tree of a node, with each scalar's type inferred from its text.
func untyped(node *yaml.Node) any {
	node = resolve(node)
	switch node.Kind {
	case yaml.MappingNode:
		object := map[string]any{}
		for _, e := range entries(node) {
			object[e.key.Value] = untyped(e.value)
		}
		return object
	case yaml.SequenceNode:
		items := []any{}
		for _, item := range node.Content {
			items = append(items, untyped(item))
		}
		return items
	default:
	}
	var whole int64
	var number float64
	switch truth, isBoolean := boolean(node.Value); {
	case isNull(node):
		return nil
	case isBoolean && node.Style == 0:
		return truth
	case node.ShortTag() == "!!int" && node.Decode(&whole) == nil:
		return whole
	case node.ShortTag() == "!!float" && node.Decode(&number) == nil && isFinite(number):
		return number
	default:
		return node.Value
	}
}
