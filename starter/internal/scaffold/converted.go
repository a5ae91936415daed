package scaffold

import (
	"bytes"
	"encoding/json"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/serin-rollouts/serin/internal/words"
	"github.com/serin-rollouts/serin/spec"
	"github.com/serin-rollouts/serin/starter/internal/convert"
	"github.com/serin-rollouts/serin/starter/internal/input"
)

const separator = "\n---\n"

// deploymentFile has no status.
type deploymentFile struct {
	metav1.TypeMeta
	Metadata metav1.ObjectMeta     `json:"metadata"`
	Spec     appsv1.DeploymentSpec `json:"spec"`
}

// FromKanary is the file for a request that was read from a KanaryDeployment.
func FromKanary(request spec.Request) ([]byte, error) {
	return rolloutFile(request, "# `canary` keeps Kanary's names and labels. Unlike Kanary, a Rollout does not create a missing Deployment.\n")
}

// Converted is the Rollout file with the conversion's notes, and then the Deployment if there is one.
func Converted(conversion *convert.Conversion) ([]byte, error) {
	comments := fmt.Sprintf("# Converted from %s.\n", words.Line(conversion.Source.String(), maxCommentLength))
	for _, note := range conversion.Notes() {
		comments += "# - " + note + "\n"
	}
	text, err := rolloutFile(conversion.Request, comments)
	if err != nil || conversion.Deployment == nil {
		return text, err
	}
	deployment := conversion.Deployment
	body, err := yaml.Marshal(deploymentFile{deployment.TypeMeta, deployment.ObjectMeta, deployment.Spec})
	const advice = "# This takes the place of Argo's Rollout. Move it to your manifests, and apply it before the first rollout.\n"
	return fmt.Append(bytes.TrimSuffix(text, []byte("\n")), separator+advice+string(body)), err
}

func rolloutFile(request spec.Request, comments string) ([]byte, error) {
	body, err := yaml.Marshal(input.RolloutFile{
		TypeMeta: metav1.TypeMeta{APIVersion: input.APIVersion, Kind: "Rollout"},
		Metadata: metav1.ObjectMeta{Name: request.Deployment, Namespace: request.Namespace}, Spec: request.Rollout,
	})
	return append([]byte(schemaLine+comments), body...), err
}

// AsJSON gives a file of this package as one object, which is a List if the file has several.
func AsJSON(file []byte) ([]byte, error) {
	var items []json.RawMessage
	for document := range bytes.SplitAfterSeq(file, []byte(separator)) {
		item, err := yaml.YAMLToJSON(document)
		if err != nil {
			return nil, err
		}
		items = append(items, item)
	}
	if len(items) == 1 {
		return items[0], nil
	}
	return json.Marshal(struct {
		metav1.TypeMeta
		Items []json.RawMessage `json:"items"`
	}{metav1.TypeMeta{APIVersion: "v1", Kind: "List"}, items})
}
