package input

import (
	"cmp"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/serin-rollouts/serin/internal/manifest"
	"github.com/serin-rollouts/serin/internal/protocol"
	"github.com/serin-rollouts/serin/internal/words"
	"github.com/serin-rollouts/serin/spec"
	"github.com/serin-rollouts/serin/spec/kanary"
	"github.com/serin-rollouts/serin/starter/internal/convert/argo"
	"github.com/serin-rollouts/serin/starter/internal/convert/flagger"
)

// APIVersion is that of Serin's own files.
const APIVersion = "serin.dev/v1"

// maxNames is how many objects a message lists.
const maxNames = 8

// RolloutFile is the format of a Rollout.
type RolloutFile struct {
	metav1.TypeMeta
	// Metadata names the Deployment.
	Metadata metav1.ObjectMeta `json:"metadata"`
	Spec     spec.Rollout      `json:"spec"`
}

// Rollout is a request as its files have it.
type Rollout struct {
	Request protocol.Request
	// Others are the objects that the rollout does not apply, or not whole.
	Others  []Other
	Secrets []Secret

	// PreUpgrade and Tests are Helm's hooks of those events.
	PreUpgrade, Tests []Hook
	// All names every object of the input.
	All []spec.Object
	// WithSettings adds what the cluster says. It may be nil, and is asked only about a problem that settings could mend.
	WithSettings func(protocol.Request) protocol.Request

	otherHooks []string
	// hookConfigs are the pre-upgrade hooks that are ConfigMaps of the pods too.
	hookConfigs []manifest.Document
	// source is the document that says how to release, or else the Deployment.
	source   manifest.Document
	problems manifest.Problems
	// paths says where in the file each problem is that the request had before any flag was applied.
	paths map[string]string
}

func isRollout(document manifest.Document) bool {
	return document.Group() == "serin.dev" && document.Kind == "Rollout"
}

func readRollout(document manifest.Document) (protocol.Request, manifest.Problems) {
	var file RolloutFile
	problems := append(checkVersion(document), document.Decode(&file)...)
	return protocol.Request{Request: spec.Request{Namespace: document.Namespace, Deployment: document.Name, Rollout: file.Spec}}, problems
}

func checkVersion(document manifest.Document) manifest.Problems {
	if document.APIVersion == APIVersion {
		return nil
	}
	return problemAt(document, "apiVersion", "this Serin does not know %s: write %s, or upgrade Serin", document.APIVersion, APIVersion)
}

func targetOf(document manifest.Document) string {
	switch {
	case kanary.Is(document):
		return kanary.Target(document)
	case argo.Is(document):
		return argo.Target(document)
	case flagger.Is(document):
		return flagger.Target(document)
	default:
		return document.Name
	}
}

func hasSettings(document manifest.Document) bool { return isRollout(document) || kanary.Is(document) }

// Rollout picks what to release: a Rollout or a KanaryDeployment, a Deployment's manifest, or a Rollout with one.
// Name and namespace may be empty. It fails if nothing can be picked, and leaves all else that is wrong to Problems.
func (d Documents) Rollout(name, namespace string) (*Rollout, error) {
	r := &Rollout{}
	how, problem := d.pick(name, "Rollout or KanaryDeployment", hasSettings)
	if how == nil && problem == nil {
		problem = d.checkNotForeign(name)
	}
	switch {
	case problem != nil:
		return nil, refusal(problem)
	case how != nil && kanary.Is(*how):
		r.source = *how
		r.Request, r.problems = kanary.Convert(*how)
		r.Others = append(r.Others, otherOf(r.Request.Origin.Create))
	case how != nil:
		r.source = *how
		r.Request, r.problems = readRollout(*how)
	}
	r.Request.Deployment = cmp.Or(name, r.Request.Deployment)
	deployment, problem := d.pick(r.Request.Deployment, "Deployment", isDeployment)
	switch {
	case problem != nil:
		return nil, refusal(problem)
	case deployment != nil && r.Request.Template != nil && !kanary.Is(r.source):
		r.addProblem(r.source, "spec.template",
			"this Rollout has a template, and so has %s in %s: leave out one of the two", deployment, deployment.File)
	case deployment != nil && r.Request.Template == nil:
		r.source = *cmp.Or(how, deployment)
		r.takeDeployment(*deployment)
	case how == nil:
		return nil, refusal(problemAt(d[0], "kind",
			"there is no Rollout, Deployment or KanaryDeployment here, only %s: check that this is the right file", d.names()))
	}
	r.takeOthers(d, namespace)
	r.paths = r.Request.ProblemPaths()
	return r, nil
}

// pick returns nil if there is none of the kind.
func (d Documents) pick(name, kind string, is func(manifest.Document) bool) (*manifest.Document, manifest.Problems) {
	all := slices.DeleteFunc(slices.Clone(d), func(document manifest.Document) bool { return !is(document) })
	if len(all) == 0 {
		return nil, nil
	}
	wanted := cmp.Or(name, targetOf(all[0]))
	named := slices.DeleteFunc(slices.Clone(all), func(document manifest.Document) bool { return targetOf(document) != wanted })
	switch {
	case len(named) > 1:
		return nil, problemAt(named[1], "kind", "this is a second %s for %s, after the one at %s: "+
			"a Deployment has one canary at a time, so keep one", named[1].Kind, wanted, named[0].Place())
	case len(all) == 1 && isRollout(all[0]): // it fits any Deployment, whereas a Kanary file would create one under a mistyped name
		return &all[0], nil
	case name == "" && len(all) > 1:
		return nil, all.problem("it has %s: name one, as in `serin rollout %s -f …`, or release them together with --all", all.names(), wanted)
	case len(named) == 0:
		return nil, all.problem("it has no %s for %s, only %s: check the name", kind, name, all.names())
	default:
		return &named[0], nil
	}
}

func (d Documents) names() string {
	var names []string
	for _, document := range d[:min(len(d), maxNames)] {
		names = append(names, document.String())
	}
	if len(d) > maxNames {
		names = append(names, "more")
	}
	return words.List(names)
}

func (r *Rollout) addProblem(document manifest.Document, path, format string, args ...any) {
	r.problems = append(r.problems, document.Problem(path, format, args...))
}

// Problems lists all that is wrong with the files, and with the request as flags have changed it. Each has its line if it has one.
func (r *Rollout) Problems() []string {
	located, plain := slices.Clone(r.problems), []string{}
	texts := r.Request.Problems()
	if r.WithSettings != nil && len(texts) > len(r.Request.CertainProblems()) {
		texts = r.WithSettings(r.Request).Problems()
	}
	for _, text := range texts {
		path := r.paths[text]
		if path == "" {
			plain = append(plain, text)
			continue
		}
		switch problem := r.source.Problem(path, "%s", text); {
		case kanary.Is(r.source) && len(r.problems) > 0: // the conversion has reported it, by Kanary's field names
		case !slices.ContainsFunc(r.problems, func(other manifest.Problem) bool { return other.Line == problem.Line && !other.UnknownKey }):
			located = append(located, problem)
		}
	}
	return append(located.Lines(), plain...)
}

// Deployments names those of the manifests.
func (d Documents) Deployments() (names []string) {
	for _, document := range d {
		if isDeployment(document) {
			names = append(names, document.Name)
		}
	}
	return names
}

// SettingsFor leaves out the Rollouts that name another Deployment. A lone one would otherwise fit any.
func (d Documents) SettingsFor(name string) Documents {
	return slices.DeleteFunc(slices.Clone(d), func(document manifest.Document) bool {
		return hasSettings(document) && targetOf(document) != name
	})
}
