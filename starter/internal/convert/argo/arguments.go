package argo

import (
	"regexp"
	"strings"

	"github.com/serin-rollouts/serin/starter/internal/convert"
)

// value is that of an argument.
type value struct {
	// text has convert.CanaryPods or convert.StablePods for a pod template's hash. For a secret it only tells one from another.
	text             string
	isHash, isSecret bool
}

var (
	placeholder   = regexp.MustCompile(`\{\{([^{}]*)}}`)
	metadataField = regexp.MustCompile(`^metadata\.(labels|annotations)\['(.+)']$`)
	versionLike   = regexp.MustCompile(`(?i)version|revision|release|commit|build|image|chart|(^|[^a-z])(sha|tag|hash)`)
)

// bindArguments does as Argo does: the templates share their arguments, and the Rollout's values override their defaults.
func (r *run) bindArguments(at convert.Place, given []argument) {
	r.args = map[string]value{}
	declared := map[string]convert.Place{}
	for _, template := range r.templates {
		for i, arg := range template.Spec.Args {
			declared[arg.Name] = template.at().Item("args", i)
			r.bindDefault(declared[arg.Name], arg)
		}
	}
	for i, arg := range given {
		if _, isDeclared := declared[arg.Name]; !isDeclared {
			r.Note(at.Item("args", i), "argument %s left out: no template declares it", arg.Name)
			continue
		}
		if bound, ok := r.valueOf(at.Item("args", i), arg); ok {
			r.args[arg.Name] = bound
		}
	}
	for name, declaredAt := range declared {
		if _, ok := r.args[name]; !ok {
			r.Refuse(declaredAt, "argument %s has no value: give it one here, or under the Rollout's args", name)
			r.args[name] = value{}
		}
	}
}

func (r *run) bindDefault(at convert.Place, arg argument) {
	bound, ok := r.valueOf(at, arg)
	if !ok {
		return
	}
	if earlier, isBound := r.args[arg.Name]; isBound && earlier != bound {
		r.Refuse(at, "argument %s has another value in another template of the same analysis: keep one", arg.Name)
	}
	r.args[arg.Name] = bound
}

func (r *run) valueOf(at convert.Place, arg argument) (_ value, ok bool) {
	switch from := arg.ValueFrom; {
	case from.PodTemplateHashValue == "Latest":
		return value{text: convert.CanaryPods, isHash: true}, true
	case from.PodTemplateHashValue == "Stable":
		return value{text: convert.StablePods, isHash: true}, true
	case from.SecretKeyRef != nil:
		return value{text: from.SecretKeyRef.Name + "/" + from.SecretKeyRef.Key, isSecret: true}, true
	case from.FieldRef.FieldPath != "":
		return value{text: r.field(at, arg.Name, from.FieldRef.FieldPath)}, true
	case arg.Value != nil:
		return value{text: *arg.Value}, true
	default:
		return value{}, false
	}
}

// field reads a field of the Rollout. Argo does so at each release, so one that may change with the version cannot be written down.
func (r *run) field(at convert.Place, name, path string) string {
	switch parts := metadataField.FindStringSubmatch(path); {
	case path == "metadata.name":
		return r.Source.Name
	case path == "metadata.namespace":
		return convert.Namespace
	case parts == nil || versionLike.MatchString(parts[2]):
		r.Refuse(at, "argument %s reads %s, which may change with each release: give it a value, or use podTemplateHashValue", name, path)
	case !r.Source.Has("metadata", parts[1], parts[2]):
		r.Refuse(at, "argument %s has no value, as the Rollout has no %s: add that, or give the argument a value", name, path)
	default:
		r.Note(at, "argument %s is fixed at the value that %s has now", name, path)
		return r.Source.Text("metadata", parts[1], parts[2])
	}
	return ""
}

// fill replaces each {{args.NAME}} once, so that braces in a value stay text.
func (r *run) fill(at convert.Place, text string, write func(name string, bound value) string) string {
	return placeholder.ReplaceAllStringFunc(text, func(match string) string {
		name, isArgument := strings.CutPrefix(strings.TrimSpace(strings.Trim(match, "{}")), "args.")
		bound, isDeclared := r.args[name]
		if !isArgument || !isDeclared {
			r.Refuse(at, "%s is not an argument of the template: declare it under args, and write it as {{args.NAME}}", match)
			return ""
		}
		return write(name, bound)
	})
}

// public refuses a value that cannot be written into the file.
func (r *run) public(at convert.Place, name string, bound value) string {
	switch {
	case bound.isSecret:
		r.Refuse(at, "argument %s is a secret, which here would be stored in Temporal: "+
			"use it only in Prometheus's headers or password, or read it by a secretKeyRef in a Job's env", name)
	case bound.isHash:
		r.Refuse(at, "argument %s is a pod template's hash, which Serin can stand in for only in a query: name the canary's Service", name)
	default:
		return bound.text
	}
	return ""
}

// withVariables is for a setting in which Serin fills in its own variables.
func (r *run) withVariables(at convert.Place, text string) string {
	return r.fill(at, text, func(name string, bound value) string { return r.public(at, name, bound) })
}

func (r *run) plain(at convert.Place, text string) string {
	return r.Plain(at, r.withVariables(at, text))
}

// unprinted is for a header or a password, which is only compared with others.
func (r *run) unprinted(at convert.Place, text string) string {
	return r.fill(at, text, func(_ string, bound value) string { return bound.text })
}
