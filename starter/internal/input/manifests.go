package input

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/serin-rollouts/serin/internal/manifest"
	"github.com/serin-rollouts/serin/internal/template"
	"github.com/serin-rollouts/serin/internal/words"
	"github.com/serin-rollouts/serin/spec"
	"github.com/serin-rollouts/serin/spec/kanary"
)

// Other is an object for the team's own tool to apply. Its namespace is empty if it is the rollout's.
type Other struct {
	spec.Object
	JSON json.RawMessage
	// Released is set for a ConfigMap whose content is part of the rollout.
	Released bool
}

func otherOf(deployment *appsv1.Deployment) Other {
	data, _ := json.Marshal(deployment) // a Deployment always encodes
	return Other{Object: spec.Object{APIVersion: deployment.APIVersion, Kind: deployment.Kind, Name: deployment.Name}, JSON: data}
}

func isDeployment(document manifest.Document) bool {
	return document.Kind == "Deployment" && (document.Group() == "apps" || document.Group() == "extensions") && !isHook(document)
}

// takeDeployment reads the template alone, since nothing else of it is applied.
func (r *Rollout) takeDeployment(document manifest.Document) {
	request := &r.Request
	request.Template = &corev1.PodTemplateSpec{}
	problems := document.DecodeAsKubectl(request.Template, "spec", "template")
	if len(request.Template.Spec.Containers) == 0 && len(problems) == 0 {
		problems = append(problems, document.Problem("spec.template.spec", "%s has no container under spec.template.spec: give its whole manifest", document))
	}
	r.problems = append(append(r.problems, problems...), document.Repeats("", "spec", "metadata")...)
	_, elsewhere := namespaceOf(document, request.Namespace)
	r.problems = append(r.problems, elsewhere...)
	request.Deployment, request.Namespace = document.Name, cmp.Or(request.Namespace, document.Namespace)
	// An export has every manager's fields, so one that it lacks was taken out on purpose.
	exported := document.Has("metadata", "uid") || document.Has("metadata", "resourceVersion") || document.Has("metadata", "generation")
	request.Origin.Manifest, request.Origin.Merge = true, !exported
}

// takeOthers keeps Secrets out of the request, and out of the Others, which are sent to the cluster as dry runs.
func (r *Rollout) takeOthers(all Documents, namespace string) {
	written := cmp.Or(r.Request.Namespace, namespace)
	r.Request.Namespace = cmp.Or(namespace, written)
	var hooks []string
	for _, document := range all {
		object := spec.Object{APIVersion: document.APIVersion, Kind: document.Kind, Namespace: document.Namespace, Name: document.Name}
		if object.Namespace == written {
			object.Namespace = ""
		}
		if isUpgradedSecret(document) {
			r.Secrets = append(r.Secrets, readSecret(document, object.Namespace))
		}
		if runsAt(document, "pre-upgrade") {
			r.preUpgrade = append(r.preUpgrade, document.String())
		}
		switch core := document.Group() == ""; {
		case isRollout(document), kanary.Is(document):
		case isHook(document):
			hooks = append(hooks, document.String())
		case core && document.Kind == "Secret":
		case core && document.Kind == "ConfigMap" && object.Namespace != "" && written == "" && r.uses(document):
			r.problems = append(r.problems, document.Problem("metadata.namespace", "%s is in namespace %s, and the Deployment names none: give -n", document, document.Namespace))
		case core && document.Kind == "ConfigMap" && object.Namespace == "" && r.uses(document):
			r.takeConfigMap(document)
			r.Others = append(r.Others, Other{Object: object, JSON: document.JSON(), Released: true})
		default:
			r.Others = append(r.Others, Other{Object: object, JSON: document.JSON()})
		}
	}
	if len(hooks) > 0 {
		r.warn("Helm's hooks are not run, so the canary must work without %s", few(hooks))
	}
}

func few(names []string) string {
	const listed = 8
	if len(names) > listed {
		names = append(names[:listed:listed], fmt.Sprintf("%d more", len(names)-listed))
	}
	return words.Line(words.List(names), 1000)
}

func (r *Rollout) warn(format string, args ...any) {
	r.Request.Origin.Warnings = append(r.Request.Origin.Warnings, fmt.Sprintf(format, args...))
}

// uses leaves it to the plan where the files have no template to go by.
func (r *Rollout) uses(document manifest.Document) bool {
	return r.Request.Template == nil || template.Uses(r.Request.Template.Spec, document.Name)
}

func (r *Rollout) takeConfigMap(document manifest.Document) {
	var read struct {
		metav1.TypeMeta
		Metadata   metav1.ObjectMeta `json:"metadata"`
		Data       map[string]string `json:"data"`
		BinaryData map[string][]byte `json:"binaryData"`
		Immutable  *bool             `json:"immutable"`
	}
	r.problems = append(r.problems, document.DecodeAsKubectl(&read)...)
	maps.DeleteFunc(read.Metadata.Annotations, func(key, _ string) bool { return key == corev1.LastAppliedConfigAnnotation })
	r.Request.ConfigMaps = append(r.Request.ConfigMaps, spec.ConfigMap{
		Name: document.Name, Data: read.Data, BinaryData: read.BinaryData, Labels: read.Metadata.Labels, Annotations: read.Metadata.Annotations, Immutable: read.Immutable,
	})
}
