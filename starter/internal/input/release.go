package input

import (
	"cmp"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/serin-rollouts/serin/internal/manifest"
	"github.com/serin-rollouts/serin/internal/protocol"
	"github.com/serin-rollouts/serin/spec"
)

// ReleaseFile is the shape of a file of the kind Release.
type ReleaseFile struct {
	metav1.TypeMeta
	Metadata metav1.ObjectMeta `json:"metadata"`
	Spec     spec.Release      `json:"spec"`
}

func isRelease(document manifest.Document) bool {
	return document.Group() == "serin.dev" && document.Kind == "Release"
}

// HasRelease reports whether one of the documents is a Release.
func (d Documents) HasRelease() bool { return slices.ContainsFunc(d, isRelease) }

// Release fills in every target from the shared settings. Then it calls finish, which applies flags and returns the target's problems.
func (d Documents) Release(finish func(*spec.WaveTarget) []string) (protocol.ReleaseRequest, error) {
	document := d[slices.IndexFunc(d, isRelease)]
	if len(d) > 1 {
		return protocol.ReleaseRequest{}, refusal(problemAt(document, "kind",
			"a Release comes alone: leave the other documents out, and give each target its images or template"))
	}
	var file ReleaseFile
	if problems := append(checkVersion(document), document.Decode(&file)...); len(problems) > 0 {
		return protocol.ReleaseRequest{}, refusal(problems)
	}
	var problems manifest.Problems
	for i, wave := range file.Spec.Waves {
		for j := range wave.Targets {
			target := &wave.Targets[j]
			request, err := file.Spec.Request(*target)
			if err != nil {
				return protocol.ReleaseRequest{}, err
			}
			target.Rollout, target.Namespace = request.Rollout, cmp.Or(target.Namespace, document.Namespace)
			for _, text := range finish(target) {
				problems = append(problems, document.Problem(fmt.Sprintf("spec.waves.%d.targets.%d", i, j), "%s", text))
			}
			target.Force = new(target.Rollout.Force)
		}
	}
	request := protocol.ReleaseRequest{ReleaseRequest: spec.ReleaseRequest{Name: document.Name, Release: file.Spec}}
	request.Rollout = spec.Rollout{}
	if protocol.CheckReleaseSize(request) != nil {
		shareLargeFields(&request.Release, file.Spec.Rollout)
	}
	for _, text := range request.Problems() {
		problems = append(problems, document.Problem("spec", "%s", text))
	}
	return request, refusal(problems)
}

// shareLargeFields shrinks a request: a template or ConfigMaps that targets share are stored once. No flag changes those.
func shareLargeFields(release *spec.Release, shared spec.Rollout) {
	release.Rollout = spec.Rollout{Template: shared.Template, ConfigMaps: shared.ConfigMaps}
	for _, wave := range release.Waves {
		for i := range wave.Targets {
			target := &wave.Targets[i]
			if equality.Semantic.DeepEqual(target.Template, shared.Template) {
				target.Template = nil
			}
			if equality.Semantic.DeepEqual(target.ConfigMaps, shared.ConfigMaps) {
				target.ConfigMaps = nil
			}
		}
	}
}
