package secrets

import (
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/serin-rollouts/serin/internal/protocol"
	"github.com/serin-rollouts/serin/internal/words"
	"github.com/serin-rollouts/serin/spec"
)

const maxText = 300

// state is spelt as in the list of what a rollout does not apply.
type state string

const (
	same    state = "same"
	changed state = "differs"
	missing state = "new"
	unknown state = "not compared"
)

type comparison struct {
	name  string
	state state
	// why is set if the state is unknown.
	why string
	// change is set if it has changed, and obstacle if that cannot be released.
	change   protocol.ChangedSecret
	obstacle string
}

func (c comparison) String() string {
	switch name := words.Line(c.name, maxText); c.state {
	case missing:
		return "the pods use Secret " + name + ", which is in the input and not in the cluster"
	case unknown:
		return "Secret " + name + " cannot be compared with the cluster's (" + c.why + ")"
	default:
		return "the input changes Secret " + name + ", which the pods use"
	}
}

// findings are what the caller can see of a rollout's Secrets.
type findings struct {
	// secrets are those of the input that the new template uses.
	secrets []comparison
	// live and next are the annotations of stable's template and of the new one.
	live, next map[string]string
	// whyUnread says why live is not known.
	whyUnread string
}

// decide changes the request only if it finds no problem.
func (f findings) decide(request *protocol.Request, mode Mode) (problems []string) {
	notSame := slices.DeleteFunc(slices.Clone(f.secrets), func(c comparison) bool { return c.state == same })
	if len(notSame) == 0 {
		request.Origin.SameSecrets = len(f.secrets) > 0
		return nil
	}
	if mode == Release {
		return release(request, notSame)
	}
	var held []string
	if mode == Keep {
		held, problems = f.checksumsToHold(request.ConfigMaps)
	} else {
		problems = f.refusals(notSame)
	}
	if len(problems) > 0 {
		return problems
	}
	for _, secret := range notSame {
		report(request, secret)
	}
	f.holdBack(request, held)
	return nil
}

func release(request *protocol.Request, notSame []comparison) (problems []string) {
	var changes []protocol.ChangedSecret
	for _, secret := range notSame {
		switch {
		case secret.state != changed:
			problems = append(problems,
				fmt.Sprintf("%s: --secrets release needs its plain content, and --context with credentials that may read and "+
					"create Secrets", secret))
		case secret.obstacle != "":
			problems = append(problems, fmt.Sprintf("%s, and %s: give the new content a new name", secret, secret.obstacle))
		}
		changes = append(changes, secret.change)
	}
	if len(problems) == 0 {
		request.Origin.Delivery.Secrets = changes
	}
	return problems
}

// changedAnnotations has all of the new ones if stable's are not known.
func (f findings) changedAnnotations() []string {
	keys := slices.AppendSeq(slices.Collect(maps.Keys(f.live)), maps.Keys(f.next))
	slices.Sort(keys)
	return slices.DeleteFunc(slices.Compact(keys), func(key string) bool { return f.live[key] == f.next[key] })
}

func (f findings) refusals(notSame []comparison) (problems []string) {
	const orKeep = "or give --secrets keep to release without that change"
	annotations := f.changedAnnotations()
	for _, secret := range notSame {
		switch {
		case secret.state == missing:
			problems = append(problems, fmt.Sprintf("%s, and its content is not valid, or is encrypted: create it first, %s", secret, orKeep))
		case secret.state == changed:
			problems = append(problems, fmt.Sprintf("%s: give --secrets release to test and promote the new content, %s", secret, orKeep))
		case f.whyUnread != "":
			problems = append(problems, fmt.Sprintf("%s, nor can the template's annotations, which may hold its checksum: "+
				"give --context with credentials that may read both, leave the Secret out of the input if it is unchanged, "+
				"or give --secrets keep if the template has no checksum", secret))
		case len(annotations) > 0:
			problems = append(problems, fmt.Sprintf("%s, and it may have changed, as the template's annotations do (%s): "+
				"leave it out of the input if it is unchanged, %s", secret, listed(annotations), orKeep))
		}
	}
	return problems
}

func (f findings) checksumsToHold(configMaps []spec.ConfigMap) (held, problems []string) {
	for _, key := range f.changedAnnotations() {
		switch meaning, name := f.meaningOf(key, configMaps), words.Line(key, maxText); {
		case meaning == unrelated:
		case f.whyUnread != "":
			problems = append(problems, fmt.Sprintf("--secrets keep needs the live value of annotation %s, which may be a checksum, "+
				"and cannot read it (%s): give --context with credentials that may read the Deployment, "+
				"or leave the Secrets out of the input if they are unchanged", name, f.whyUnread))
		case meaning == unclear:
			problems = append(problems, fmt.Sprintf("annotation %s changes, and its key does not tell whether it is a Secret's checksum, "+
				"which --secrets keep must hold back: put \"secret\" or \"configmap\" into the key, or give it its live value", name))
		default:
			held = append(held, key)
		}
	}
	return held, problems
}

func report(request *protocol.Request, secret comparison) {
	origin, state := &request.Origin, string(secret.state)
	if secret.why != "" {
		state += ": " + secret.why
	}
	object := spec.Object{APIVersion: "v1", Kind: "Secret", Namespace: request.Namespace, Name: words.Line(secret.name, maxText)}
	origin.NotApplied = append(origin.NotApplied, spec.Unapplied{Object: object, State: state})
	origin.Warnings = append(origin.Warnings, secret.String()+": the canary runs with what the cluster has, so a change there is not tested")
}

// holdBack leaves the new checksums to the apply that brings their Secrets, so that this restarts the pods.
func (f findings) holdBack(request *protocol.Request, keys []string) {
	if len(keys) == 0 {
		return
	}
	templates := []*corev1.PodTemplateSpec{request.Template}
	if create := request.Origin.Create; create != nil {
		templates = append(templates, &create.Spec.Template)
	}
	for _, template := range templates {
		for _, key := range keys {
			delete(template.Annotations, key)
			if value, found := f.live[key]; found {
				metav1.SetMetaDataAnnotation(&template.ObjectMeta, key, value)
			}
		}
	}
	request.Origin.Warnings = append(request.Origin.Warnings,
		"the template keeps its live "+listed(keys)+", so applying the manifests restarts the pods, with Secrets that were not tested")
}

func listed(keys []string) string { return words.Line(words.List(keys), maxText) }
