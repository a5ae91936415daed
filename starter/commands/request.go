package commands

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	corev1 "k8s.io/api/core/v1"

	"github.com/serin-rollouts/serin/internal/protocol"
	"github.com/serin-rollouts/serin/spec"
	"github.com/serin-rollouts/serin/starter/internal/delivery"
	"github.com/serin-rollouts/serin/starter/internal/input"
	"github.com/serin-rollouts/serin/starter/internal/secrets"
)

var defaults = protocol.Request{}.WithDefaults()

// overrides say what each flag changes in a rollout. A flag that was not given changes nothing, so that a file's value stays.
type overrides []override

type override struct {
	flag  string
	apply func(*spec.Rollout) error
}

// parse adds a flag whose value may be wrong.
func (o *overrides) parse(flag string, apply func(*spec.Rollout) error) {
	*o = append(*o, override{flag, apply})
}

// set adds a flag whose value is checked later, with the whole request.
func (o *overrides) set(flag string, apply func(*spec.Rollout)) {
	o.parse(flag, func(r *spec.Rollout) error { apply(r); return nil })
}

func (o *overrides) apply(flags *pflag.FlagSet, r *spec.Rollout) (problems []string) {
	for _, override := range *o {
		if !flags.Changed(override.flag) {
			continue
		}
		if err := override.apply(r); err != nil {
			problems = append(problems, fmt.Sprintf("--%s: %v", override.flag, err))
		}
	}
	return problems
}

// requestFlags are the flags that say what to release, and how.
type requestFlags struct {
	flags *pflag.FlagSet
	files []string
	modes delivery.Modes
	// change has the flags that make the new version, and settings has all others.
	change, settings overrides
}

func (f *requestFlags) define(command *cobra.Command) {
	flags, o := command.Flags(), &f.settings
	flags.SortFlags = false
	images := flags.StringArray("image", nil, "The new `[CONTAINER=]IMAGE`; repeat it for several containers")
	f.change.parse("image", func(r *spec.Rollout) error { return setImages(r, *images) })
	env := flags.StringArray("env", nil, "Set `KEY=VALUE` in the containers that get an image, or in the only one")
	f.change.parse("env", func(r *spec.Rollout) error { return setEnv(r, *env) })
	flags.StringArrayVarP(&f.files, "filename", "f", nil,
		"A Rollout, a Release, manifests or a KanaryDeployment in this `FILE`, or - for stdin; flags override it")
	steps := flags.String("steps", weightsOf(defaults.Steps), "The canary's share of traffic at each step, as `PERCENTAGES`")
	o.parse("steps", func(r *spec.Rollout) error { return setSteps(r, *steps) })
	hold := durationFlag(flags, "hold", defaults.Hold, "How long each step lasts")
	o.set("hold", func(r *spec.Rollout) { setHold(r, hold) })
	ramp := flags.String("ramp", string(spec.RampAuto), "`MODE` auto begins the first step with a trickle of requests; off does not")
	o.set("ramp", func(r *spec.Rollout) { r.Ramp = spec.RampMode(*ramp) })
	defineTraffic(flags, o)
	promote := flags.String("promote", string(spec.PromoteAuto), "`MODE` auto, manual (after serin approve), external (by GitOps) or never")
	o.set("promote", func(r *spec.Rollout) { r.Promote = spec.PromoteMode(*promote) })
	bake := durationFlag(flags, "bake", new(spec.Duration), "Judge the promoted pods for this long, and undo the release if they go bad")
	o.set("bake", func(r *spec.Rollout) { r.Bake = bake })
	defineJudging(command, o, spec.ChecksAuto)
	defineCanarySize(flags, o)
	notify := flags.StringArray("notify", nil, "Tell the webhook at this `URL`, or at the one in the variable of this name, as for Slack")
	o.set("notify", func(r *spec.Rollout) { addNotifications(r, *notify) })
	at := flags.String("at", "",
		"Start at this `TIME`: 2026-03-01T22:00:00Z, a local \"2026-03-01 22:00\", or next-window for when freezes and windows allow it")
	o.parse("at", func(r *spec.Rollout) error { return setStartTime(r, *at) })
	flags.StringVar((*string)(&f.modes.Secrets), "secrets", "",
		"`MODE` release tests and promotes the Secrets that the files change; keep leaves the cluster's as they are")
	o.parse("secrets", func(*spec.Rollout) error { return normalizeMode(&f.modes.Secrets, secrets.Release, secrets.Keep) })
	flags.StringVar((*string)(&f.modes.Hooks), "hooks", "",
		"`MODE` run runs Helm's pre-upgrade hooks before the canary; skip releases without them")
	o.parse("hooks", func(*spec.Rollout) error { return normalizeMode(&f.modes.Hooks, input.RunHooks, input.SkipHooks) })
	f.defineForUndo(command)
	completeWith(command, "secrets", string(secrets.Release), string(secrets.Keep))
	completeWith(command, "hooks", string(input.RunHooks), string(input.SkipHooks))
	completeWith(command, "ramp", string(spec.RampAuto), string(spec.RampOff))
	completeWith(command, "traffic", "pods", "route", "mirror", "none")
	completeWith(command, "promote", "auto", "manual", "external", "never")
}

// defineForUndo adds the flags that undo takes too.
func (f *requestFlags) defineForUndo(command *cobra.Command) {
	f.flags = command.Flags()
	readyTimeout := durationFlag(f.flags, "ready-timeout", defaults.ReadyTimeout, "How long pods may take to become ready")
	f.settings.set("ready-timeout", func(r *spec.Rollout) { r.ReadyTimeout = readyTimeout })
	force := f.flags.Bool("force", false, "Accept the risks whose refusal names this flag")
	f.settings.set("force", func(r *spec.Rollout) { r.Force = *force })
}

func defineTraffic(flags *pflag.FlagSet, o *overrides) {
	routes := flags.StringArray("route", nil,
		"Set exact shares in this HTTPRoute, GRPCRoute, VirtualService, Ingress or IngressRoute, as `[KIND/][NAMESPACE/]NAME`; repeatable")
	o.set("route", func(r *spec.Rollout) {
		r.Traffic.Route, r.Traffic.Routes = "", *routes
		if !strings.EqualFold(string(r.Traffic.Mode), string(spec.TrafficMirror)) { // --traffic is applied later, and so wins
			r.Traffic.Mode = spec.TrafficRoute
		}
	})
	mode := flags.String("traffic", string(spec.TrafficPods),
		"`MODE` pods joins stable's Service; route sets weights in routes; mirror has them send copies; none gives only a Service of its own")
	o.set("traffic", func(r *spec.Rollout) {
		r.Traffic.Mode = spec.TrafficMode(*mode)
		if !spec.TrafficMode(strings.ToLower(*mode)).Routed() && len(*routes) == 0 {
			r.Traffic.Route, r.Traffic.Routes = "", nil
		}
	})
	drain := durationFlag(flags, "drain", defaults.Traffic.Drain, "How long the canary stays after it has left the routes")
	o.set("drain", func(r *spec.Rollout) { r.Traffic.Drain = drain })
}

// defineJudging adds the flags that say how a canary, or a step of `serin scale`, is judged.
func defineJudging(command *cobra.Command, o *overrides, defaultMode spec.CheckMode) {
	flags := command.Flags()
	mode := flags.String("checks", string(defaultMode),
		"`MODE` auto needs proof from traffic; health fails on evidence of harm, and waits for no proof")
	o.set("checks", func(r *spec.Rollout) { r.CheckMode = spec.CheckMode(*mode) })
	url := flags.String("prometheus", "", "Read metrics from this `URL`, which may name a Service, and not from the pods")
	o.set("prometheus", func(r *spec.Rollout) {
		r.Prometheus = cmp.Or(r.Prometheus, &spec.Prometheus{})
		r.Prometheus.URL = *url
	})
	rate := flags.String("max-error-rate", "", "Also fail above this `PERCENT` of errors, whatever the rate was before")
	o.parse("max-error-rate", func(r *spec.Rollout) error { return setMaxErrorRate(r, *rate) })
	warmup := durationFlag(flags, "warmup", defaults.Warmup, "How long a new pod's latency does not count")
	o.set("warmup", func(r *spec.Rollout) { r.Warmup = warmup })
	timeout := durationFlag(flags, "evidence-timeout", defaults.EvidenceTimeout, "How long a step may wait for its checks after its hold")
	o.set("evidence-timeout", func(r *spec.Rollout) { r.EvidenceTimeout = timeout })
	completeWith(command, "checks", "auto", "health")
}

func defineCanarySize(flags *pflag.FlagSet, o *overrides) {
	minPods := flags.Int32("canary-min", 0, "The fewest canary `PODS`")
	o.set("canary-min", func(r *spec.Rollout) { r.Autoscaling.MinReplicas = minPods })
	maxPods := flags.Int32("canary-max", 0, "Let the canary's HPA grow it to so many `PODS`")
	o.set("canary-max", func(r *spec.Rollout) { r.Autoscaling.MaxReplicas = maxPods })
	cpu := flags.String("canary-cpu", "", "The CPU target of the canary's HPA, as a `PERCENT` of its requests")
	o.parse("canary-cpu", func(r *spec.Rollout) error { return setCPU(r, *cpu) })
	replicas := flags.Int32("canary-replicas", 0, "Fix the canary at so many `PODS`, with no HPA")
	o.set("canary-replicas", func(r *spec.Rollout) { r.Replicas = replicas })
}

func durationFlag(flags *pflag.FlagSet, name string, preset *spec.Duration, usage string) *spec.Duration {
	return (*spec.Duration)(flags.Duration(name, time.Duration(*preset), usage))
}

// readRollout is the request that the argument, --namespace and the files give. There may be no files.
func readRollout(args []string, namespace string, documents input.Documents) (*input.Rollout, error) {
	name, err := deploymentName(cmp.Or(args...))
	if err != nil || len(documents) == 0 {
		return &input.Rollout{Request: protocol.Request{Request: spec.Request{Namespace: namespace, Deployment: name}}}, err
	}
	return documents.Rollout(name, namespace)
}

// apply lays the flags over the request, and refuses with every problem of both at once.
func (f *requestFlags) apply(given *input.Rollout) error {
	r := &given.Request.Rollout
	problems := f.change.apply(f.flags, r)
	changeIsKnown := len(problems) == 0 // else the request would also be said to release nothing
	problems = append(problems, f.settings.apply(f.flags, r)...)
	if changeIsKnown {
		problems = append(problems, given.Problems()...)
	}
	if len(problems) == 0 && slices.ContainsFunc(r.Notify, spec.Notification.HasSecretURL) {
		return invalid("a notification's url is a secret, and would be stored in Temporal: put it in a variable, and give --notify its name")
	}
	return cmp.Or(refuse(problems...), protocol.CheckSize(given.Request, corev1.PodTemplateSpec{}))
}
