package input

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/serin-rollouts/serin/internal/manifest"
	"github.com/serin-rollouts/serin/internal/template"
	"github.com/serin-rollouts/serin/internal/words"
	"github.com/serin-rollouts/serin/spec"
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
		problems = problemAt(document, "spec.template.spec", "%s has no container under spec.template.spec: give its whole manifest", document)
	}
	r.problems = slices.Concat(r.problems, problems, document.Repeats("", "spec", "metadata"), checkNamespace(document, request.Namespace))
	request.Deployment, request.Namespace = document.Name, cmp.Or(request.Namespace, document.Namespace)
	// An export has every manager's fields, so one that it lacks was taken out on purpose.
	exported := document.Has("metadata", "uid") || document.Has("metadata", "resourceVersion") || document.Has("metadata", "generation")
	request.Origin.Manifest, request.Origin.Merge = true, !exported
}

// takeOthers keeps Secrets out of the request, and out of the Others, which are sent to the cluster as dry runs.
func (r *Rollout) takeOthers(all Documents, namespace string) {
	written := cmp.Or(r.Request.Namespace, namespace)
	r.Request.Namespace = cmp.Or(namespace, written)
	for _, document := range all {
		object := spec.Object{APIVersion: document.APIVersion, Kind: document.Kind, Namespace: document.Namespace, Name: document.Name}
		if object.Namespace == written {
			object.Namespace = ""
		}
		if isUpgradedSecret(document) {
			r.Secrets = append(r.Secrets, readSecret(document, object.Namespace))
		}
		if !hasSettings(document) {
			r.All = append(r.All, object)
		}
		switch core := document.Group() == ""; {
		case hasSettings(document):
		case isHook(document):
			r.takeHook(document, object)
		case core && document.Kind == "Secret":
		case core && document.Kind == "ConfigMap" && object.Namespace != "" && written == "" && r.uses(document):
			r.addProblem(document, "metadata.namespace",
				"%s is in namespace %s, and the Deployment names none: give -n", document, document.Namespace)
		case core && document.Kind == "ConfigMap" && object.Namespace == "" && r.uses(document):
			r.takeConfigMap(document)
			r.Others = append(r.Others, Other{Object: object, JSON: document.JSON(), Released: true})
		default:
			r.Others = append(r.Others, Other{Object: object, JSON: document.JSON()})
		}
	}
}

func shortList(names []string) string {
	if len(names) > maxNames {
		names = append(names[:maxNames:maxNames], fmt.Sprintf("%d more", len(names)-maxNames))
	}
	return words.Line(words.List(names), 1000)
}

// uses reports whether the pods use the ConfigMap. If the files have no template, the plan finds that out.
func (r *Rollout) uses(document manifest.Document) bool {
	return r.Request.Template == nil || template.Uses(r.Request.Template.Spec, template.ConfigMap, document.Name)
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
	delete(read.Metadata.Annotations, corev1.LastAppliedConfigAnnotation)
	r.Request.ConfigMaps = append(r.Request.ConfigMaps, spec.ConfigMap{
		Name: document.Name, Data: read.Data, BinaryData: read.BinaryData, Immutable: read.Immutable,
		Labels: read.Metadata.Labels, Annotations: read.Metadata.Annotations,
	})
}
