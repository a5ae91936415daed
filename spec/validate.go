package spec

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"

	"k8s.io/apimachinery/pkg/util/validation"
)

const (
	maxSteps, maxRoutes, maxConfigMaps = 100, 20, 50
	// maxRequestBytes leaves room below Temporal's 2 MiB for one payload.
	maxRequestBytes = 1536 << 10
	// Stable is never shrunk, so more than half would need more canary pods than stable ones.
	maxPodsWeight = 50
)

// A problem is about a path in a Rollout file, such as "spec.steps.0.weight".
type problem struct{ path, text string }

type problems struct {
	list []problem
	path string
}

// at says what the problems that follow are about.
func (p *problems) at(format string, args ...any) *problems {
	p.path = fmt.Sprintf(format, args...)
	return p
}

func (p *problems) add(format string, args ...any) {
	p.list = append(p.list, problem{p.path, fmt.Sprintf(format, args...)})
}

func (p *problems) unless(fine bool, text string) {
	if !fine {
		p.add("%s", text)
	}
}

func (p *problems) texts() (texts []string) {
	for _, problem := range p.list {
		texts = append(texts, problem.text)
	}
	return slices.Compact(texts)
}

// Problems lists everything wrong with the request that shows without a cluster.
func (r Request) Problems() []string { return r.problems().texts() }

// ProblemPaths says for each of the Problems where it is in a Rollout file, as in "spec.steps.0.weight".
func (r Request) ProblemPaths() map[string]string {
	paths := map[string]string{}
	for _, problem := range slices.Backward(r.problems().list) {
		paths[problem.text] = problem.path
	}
	return paths
}

func (r Request) problems() *problems {
	r = r.WithDefaults()
	var found problems
	r.checkTarget(&found)
	r.checkChange(&found)
	r.checkConfigMaps(&found)
	r.checkCanary(&found)
	r.checkModes(&found)
	r.checkRoutes(&found)
	r.checkSteps(&found)
	r.checkSize(&found)
	r.checkJudging(&found)
	r.checkNotifications(&found)
	r.checkCalendar(&found)
	return &found
}

func (r Request) checkTarget(found *problems) {
	found.at("metadata.name")
	switch {
	case r.Deployment == "":
		found.add("no Deployment is named: give its name, as in `serin rollout shop --image shop:v2`")
	case len(validation.IsDNS1123Subdomain(r.Deployment)) > 0:
		found.add("%q is not a Deployment's name: names have lower-case letters, digits, '-' and '.'", r.Deployment)
	}
	checkNamespace(found.at("metadata.namespace"), r.Namespace)
}

func checkNamespace(found *problems, namespace string) {
	if len(validation.IsDNS1123Label(namespace)) > 0 {
		found.add("%q is not a namespace's name: names have lower-case letters, digits and '-'", namespace)
	}
}

func (r Request) checkChange(found *problems) {
	changes := r.HasChange()
	found.at("spec")
	switch {
	case r.Undo && (changes || len(r.Steps) > 0 || r.Promote != PromoteAuto):
		found.add("undo goes straight back to the previous template: leave out images, env, template, steps and promote")
	case r.ToRevision < 0, r.ToRevision > 0 && !r.Undo:
		found.add("toRevision is for an undo, and counts from 1")
	case r.Waiting && (changes || r.Undo):
		found.add("waiting releases the template that the Deployment holds: leave out images, env, template and undo")
	case !r.Undo && !r.Waiting && !changes:
		found.add(NothingToRelease)
	}
	if r.Image != "" {
		checkImage(found.at("spec.image"), r.Image)
	}
	for _, container := range sortedKeys(r.Images) {
		checkImage(found.at("spec.images.%s", container), r.Images[container])
	}
	for _, name := range sortedKeys(r.Env) {
		if len(validation.IsRelaxedEnvVarName(name)) > 0 {
			found.at("spec.env.%s", name).add("%q is not a name for an environment variable: write --env KEY=VALUE", name)
		}
	}
}

func (r Request) checkConfigMaps(found *problems) {
	if len(r.ConfigMaps) > maxConfigMaps {
		found.at("spec.configMaps").add("there are %d ConfigMaps: release at most %d at once", len(r.ConfigMaps), maxConfigMaps)
		return
	}
	for i, config := range r.ConfigMaps {
		found.at("spec.configMaps.%d", i).unless(len(validation.IsDNS1123Subdomain(config.Name)) == 0,
			fmt.Sprintf("%q is not a ConfigMap's name", config.Name))
		found.unless(!slices.ContainsFunc(r.ConfigMaps[:i], func(other ConfigMap) bool { return other.Name == config.Name }),
			"ConfigMap "+config.Name+" is given twice: keep one")
	}
	if data, err := json.Marshal(r); err == nil && len(data) > maxRequestBytes {
		found.at("spec").add("the template and its ConfigMaps come to more than %d KiB, which Temporal cannot carry: "+
			"leave out a ConfigMap, or give it a new name and apply it first", maxRequestBytes>>10)
	}
}

func (r Request) checkCanary(found *problems) {
	name := r.Canary.Name
	found.at("spec.canary").unless(name == "" || len(validation.IsDNS1123Subdomain(name)) == 0 && name != r.Deployment,
		fmt.Sprintf("%q cannot be the canary's name: give another", name))
	for _, labels := range []map[string]string{r.Canary.Labels, r.Canary.PodLabels} {
		for _, key := range sortedKeys(labels) {
			found.unless(!strings.HasPrefix(key, "serin.dev/"), "the label "+key+" is Serin's own: leave it out")
		}
	}
}

// checkImage catches what an unset shell variable leaves behind, as in "shop:$TAG".
func checkImage(found *problems, image string) {
	if image == "" || strings.ContainsFunc(image, unicode.IsSpace) || strings.Trim(image, ":@/") != image {
		found.add("%q is not an image: write it as REPOSITORY:TAG or REPOSITORY@DIGEST, and check for an unset variable", image)
	}
}

func (r Request) checkModes(found *problems) {
	if !slices.Contains([]TrafficMode{TrafficPods, TrafficRoute, TrafficMirror, TrafficNone}, r.Traffic.Mode) {
		found.at("spec.traffic.mode").add("--traffic %q is not known: use pods, route, mirror or none", r.Traffic.Mode)
	}
	if !slices.Contains([]PromoteMode{PromoteAuto, PromoteManual, PromoteExternal, PromoteNever}, r.Promote) {
		found.at("spec.promote").add("--promote %q is not known: use auto, manual, external or never", r.Promote)
	}
	if r.Ramp != "" && !r.Ramp.Is(RampAuto) && !r.Ramp.Is(RampOff) {
		found.at("spec.ramp").add("--ramp %q is not known: use auto or off", r.Ramp)
	}
	if r.Bake != nil && (*r.Bake < 0 || *r.Bake > MaxWait) {
		found.at("spec.bake").add("--bake is %s: use from 0s to %s", *r.Bake, MaxWait)
	}
	if *r.ReadyTimeout <= 0 {
		found.at("spec.readyTimeout").add("--ready-timeout is %s: give pods some time to start, such as 5m", *r.ReadyTimeout)
	}
}

func (r Request) checkRoutes(found *problems) {
	names := r.Traffic.RouteNames()
	found.at("spec.traffic").unless(len(names) == 0 || r.Traffic.Mode.Routed(),
		"--route is for --traffic route or mirror: leave out one of the two")
	found.unless(*r.Traffic.Drain >= 0, "--drain must be 0s or more")
	found.unless(len(names) <= maxRoutes, fmt.Sprintf("there are %d routes: use at most %d", len(names), maxRoutes))
	for _, name := range names {
		// What comes before the name is checked where the kinds of route are known.
		parts := strings.Split(name, "/")
		if len(parts) > 3 || slices.Contains(parts, "") || len(validation.IsDNS1123Subdomain(parts[len(parts)-1])) > 0 {
			found.add(NotARouteName, name)
		}
	}
}

// checkStepWithoutUsers is for a step that sends the canary no user's request.
func (r Request) checkStepWithoutUsers(found *problems, i int) {
	header := r.Steps[i].Header
	switch {
	case r.Traffic.Mode != TrafficRoute && header == Header{}:
		found.add("step %d has weight 0: use a percentage from 1 to 100", i+1)
	case r.Traffic.Mode != TrafficRoute:
		found.add("step %d matches a header, which only a route can: give --route", i+1)
	case r.Steps[i].Weight != 0:
		found.add("step %d has both a header and a weight: make two steps of it", i+1)
	case header != Header{} && (len(validation.IsHTTPHeaderName(header.Name)) > 0 || header.Value == ""):
		found.add("step %d needs a header's name and value, as in `header: {name: X-Canary, value: always}`", i+1)
	case i == len(r.Steps)-1:
		found.add("the last step sends the canary no user's request, so nothing would prove it: add a step with a weight")
	}
}

func (r Request) checkSteps(found *problems) {
	if len(r.Steps) > maxSteps {
		found.at("spec.steps").add("there are %d steps: use at most %d", len(r.Steps), maxSteps)
		return
	}
	for i, step := range r.Steps {
		found.at("spec.steps.%d.weight", i)
		if step.Weight == 0 || step.Header != (Header{}) {
			r.checkStepWithoutUsers(found, i)
		}
		switch {
		case step.Weight < 0 || step.Weight > 100:
			found.add("step %d has weight %d: use a percentage from 1 to 100", i+1, step.Weight)
		case i > 0 && step.Weight < r.Steps[i-1].Weight:
			found.add("step %d lowers the weight from %d to %d: list the steps in rising order", i+1, r.Steps[i-1].Weight, step.Weight)
		case r.Traffic.Mode == TrafficPods && step.Weight > maxPodsWeight:
			found.add("step %d has weight %d, but pods traffic gives at most %d %%: use --route, or end the steps there",
				i+1, step.Weight, maxPodsWeight)
		}
		if *step.Hold < 0 {
			found.at("spec.steps.%d.hold", i).add("a hold is %s: use 0s or more", *step.Hold)
		}
		if step.Approval != nil && *step.Approval.Timeout <= 0 {
			found.at("spec.steps.%d.approval", i).add("step %d has an approval timeout of %s: give people some time, such as 24h",
				i+1, *step.Approval.Timeout)
		}
	}
}

func (r Request) checkSize(found *problems) {
	scaling := r.Autoscaling
	atLeastOne := func(flag string, value *int32) {
		if value != nil && *value < 1 {
			found.add("%s is %d: a canary needs at least 1 pod", flag, *value)
		}
	}
	found.at("spec.replicas")
	atLeastOne("--canary-replicas", r.Replicas)
	found.at("spec.autoscaling")
	atLeastOne("--canary-min", scaling.MinReplicas)
	atLeastOne("--canary-max", scaling.MaxReplicas)
	if scaling.MinReplicas != nil && scaling.MaxReplicas != nil && *scaling.MinReplicas > *scaling.MaxReplicas {
		found.add("--canary-min %d is above --canary-max %d: lower the one or raise the other", *scaling.MinReplicas, *scaling.MaxReplicas)
	}
	autoscaled := scaling.MinReplicas != nil || scaling.MaxReplicas != nil || len(scaling.Metrics) > 0 || scaling.Behavior != nil
	if r.Replicas != nil && autoscaled {
		found.add("--canary-replicas fixes the canary's size: " +
			"leave it out, or leave out --canary-min, --canary-max, --canary-cpu and autoscaling")
	}
}

func sortedKeys[Value any](values map[string]Value) []string {
	return slices.Sorted(maps.Keys(values)) //workflowcheck:ignore the keys are sorted
}

// NotARouteName is the problem with a route's name, as a format for that name.
const NotARouteName = "%q is not a route's name: write --route [KIND/][NAMESPACE/]NAME, as in ingress/shop"

// NothingToRelease is the problem with a request that names no change, where the Deployment holds no template either.
const NothingToRelease = "nothing to release: give --image or --env, or images, env or template in a file"
