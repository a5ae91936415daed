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
)

// APIVersion is that of Serin's own files.
const APIVersion = "serin.dev/v1"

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

	// preUpgrade names Helm's hooks of that event.
	preUpgrade []string
	// source is the document that says how to release, or else the Deployment.
	source   manifest.Document
	problems manifest.Problems
	// paths has those of the problems that the request had before any flag.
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
	return manifest.Problems{document.Problem("apiVersion", "this Serin does not know %s: write %s, or upgrade Serin", document.APIVersion, APIVersion)}
}

func targetOf(document manifest.Document) string {
	if kanary.Is(document) {
		return kanary.Target(document)
	}
	return document.Name
}

// Rollout picks what to release: a Rollout or a KanaryDeployment, a Deployment's manifest, or a Rollout with one. Name and namespace may be empty.
// It fails if nothing can be picked. All else that is wrong is left to Problems.
func (d Documents) Rollout(name, namespace string) (*Rollout, error) {
	r := &Rollout{}
	how, problem := d.pick(name, "Rollout or KanaryDeployment", func(document manifest.Document) bool { return isRollout(document) || kanary.Is(document) }, true)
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
	deployment, problem := d.pick(r.Request.Deployment, "Deployment", isDeployment, false)
	switch {
	case problem != nil:
		return nil, refusal(problem)
	case deployment != nil && r.Request.Template != nil && !kanary.Is(r.source):
		r.problems = append(r.problems, r.source.Problem("spec.template", "this Rollout has a template, and so has %s in %s: leave out one of the two", deployment, deployment.File))
	case deployment != nil && r.Request.Template == nil:
		r.source = *cmp.Or(how, deployment)
		r.takeDeployment(*deployment)
	case how == nil:
		return nil, refusal(manifest.Problems{d[0].Problem("kind", "there is no Rollout, Deployment or KanaryDeployment here, only %s: check that this is the right file", words.List(d.names()))})
	}
	r.takeOthers(d, namespace)
	r.paths = r.Request.ProblemPaths()
	return r, nil
}

// pick returns nil if there is none of the kind. With anyName, the only one will do whatever it is for.
func (d Documents) pick(name, kind string, is func(manifest.Document) bool, anyName bool) (*manifest.Document, manifest.Problems) {
	all := slices.DeleteFunc(slices.Clone(d), func(document manifest.Document) bool { return !is(document) })
	named := slices.DeleteFunc(slices.Clone(all), func(document manifest.Document) bool { return targetOf(document) != cmp.Or(name, targetOf(all[0])) })
	switch {
	case len(all) == 0:
		return nil, nil
	case len(named) > 1:
		return nil, manifest.Problems{named[1].Problem("kind", "this is a second %s for %s, after the one at %s: a Deployment has one canary at a time, so keep one",
			named[1].Kind, targetOf(named[1]), named[0].Place())}
	case len(all) == 1 && anyName && !kanary.Is(all[0]): // that would create a Deployment under a mistyped name
		return &all[0], nil
	case name == "" && len(all) > 1:
		return nil, manifest.Problems{{File: all[0].File, Text: "it has " + words.List(all.names()) + ": name one, as in `serin rollout " + targetOf(all[0]) + " -f …`"}}
	case len(named) == 0:
		return nil, manifest.Problems{{File: all[0].File, Text: "it has no " + kind + " for " + name + ", only " + words.List(all.names()) + ": check the name"}}
	default:
		return &named[0], nil
	}
}

func (d Documents) names() (names []string) {
	const listed = 8
	for _, document := range d[:min(len(d), listed)] {
		names = append(names, document.String())
	}
	if len(d) > listed {
		names = append(names, "more")
	}
	return names
}

// Problems lists all that is wrong with the files, and with the request that flags have since changed. Each has its line if it has one.
func (r *Rollout) Problems(final protocol.Request) []string {
	located, plain := slices.Clone(r.problems), []string{}
	for _, text := range final.Problems() {
		path := r.paths[text]
		if path == "" {
			plain = append(plain, text)
			continue
		}
		switch problem := r.source.Problem(path, "%s", text); {
		case kanary.Is(r.source) && len(r.problems) > 0: // its own words say it better
		case !slices.ContainsFunc(r.problems, func(other manifest.Problem) bool { return other.Line == problem.Line && !other.UnknownKey }):
			located = append(located, problem)
		}
	}
	return append(located.Lines(), plain...)
}
