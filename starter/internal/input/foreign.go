package input

import (
	"cmp"
	"slices"

	"github.com/serin-rollouts/serin/internal/manifest"
	"github.com/serin-rollouts/serin/spec/kanary"
	"github.com/serin-rollouts/serin/starter/internal/convert"
	"github.com/serin-rollouts/serin/starter/internal/convert/argo"
	"github.com/serin-rollouts/serin/starter/internal/convert/flagger"
)

// isForeign reports whether the document says how to release, in a form that Serin can only convert.
func isForeign(document manifest.Document) bool { return argo.Is(document) || flagger.Is(document) }

// foreign returns those with this name, or for the Deployment of this name. An empty name means all.
func (d Documents) foreign(name string) Documents {
	return slices.DeleteFunc(slices.Clone(d), func(document manifest.Document) bool {
		return !isForeign(document) || name != "" && name != document.Name && name != targetOf(document)
	})
}

// checkNotForeign keeps a rollout from running with the default steps, in place of those that the input has for another tool.
func (d Documents) checkNotForeign(name string) manifest.Problems {
	found := d.foreign(name)
	if len(found) == 0 {
		return nil
	}
	return problemAt(found[0], "kind", "%s is of %s, which Serin does not run: convert it with `serin init -f`, and give the printed file too",
		found[0], found[0].APIVersion)
}

// IsKanary reports whether the input is a Kanary file, and has nothing else of this name to convert.
func (d Documents) IsKanary(name string) bool {
	return slices.ContainsFunc(d, kanary.Is) && len(d.foreign(name)) == 0
}

// Convert converts an Argo Rollout or a Flagger Canary. Name and namespace may be empty.
func (d Documents) Convert(name, namespace string) (*convert.Conversion, error) {
	source, problems := d.pickForeign(name, namespace)
	if problems != nil {
		return nil, refusal(problems)
	}
	convertFrom := flagger.Convert
	if argo.Is(source) {
		convertFrom = argo.Convert
	}
	conversion := convertFrom(source, d, namespace)
	if err := refusal(slices.Concat(conversion.Problems, checkNamespace(source, namespace))); err != nil {
		return nil, err
	}
	return conversion, nil
}

func (d Documents) pickForeign(name, namespace string) (manifest.Document, manifest.Problems) {
	all, named := d.foreign(""), d.foreign(name)
	elsewhere := func(document manifest.Document) bool { return cmp.Or(document.Namespace, namespace) != namespace }
	if here := slices.DeleteFunc(slices.Clone(named), elsewhere); namespace != "" && len(here) > 0 {
		named = here
	}
	var problems manifest.Problems
	switch {
	case len(all) == 0:
		problems = d.problem("there is no Argo Rollout, Flagger Canary or KanaryDeployment to convert, only %s: "+
			"`serin rollout -f` takes Serin's own files and Deployments as they are", d.names())
	case len(named) == 0:
		problems = all.problem("it has nothing to convert for %s, only %s: check the name", name, all.names())
	case len(named) == 1:
		return named[0], nil
	case name == "":
		problems = named.problem("it has %s: name one, as in `serin init %s -f …`", named.names(), named[0].Name)
	default:
		problems = problemAt(named[1], "kind", "this is a second %s for %s, after the one at %s: keep one, or choose by -n",
			named[1].Kind, name, named[0].Place())
	}
	return manifest.Document{}, problems
}
