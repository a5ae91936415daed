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
	"github.com/serin-rollouts/serin/internal/verdict"
	"github.com/serin-rollouts/serin/spec"
	"github.com/serin-rollouts/serin/starter/internal/input"
	"github.com/serin-rollouts/serin/starter/internal/secrets"
)

var defaults = protocol.Request{}.WithDefaults()

// requestFlags are the flags that say what to release, and how.
type requestFlags struct {
	flags          *pflag.FlagSet
	steps, cpu, at string
	files          []string
	// read is what the files gave. It is empty without any.
	read                       input.Rollout
	drain                      time.Duration
	routes                     []string
	images, env, notify        []string
	traffic, promote           string
	secrets                    secrets.Mode
	hooks                      input.HookMode
	judging                    judgingFlags
	hold, readyTimeout         time.Duration
	minPods, maxPods, replicas int32
	force                      bool
}

// defineShared adds the flags that undo takes too.
func (f *requestFlags) defineShared(command *cobra.Command) {
	f.flags = command.Flags()
	f.flags.DurationVar(&f.readyTimeout, "ready-timeout", time.Duration(*defaults.ReadyTimeout), "How long pods may take to become ready")
	f.flags.BoolVar(&f.force, "force", false, "Accept the risks whose refusal names this flag")
}

func (f *requestFlags) define(command *cobra.Command) {
	flags := command.Flags()
	flags.SortFlags = false
	flags.StringArrayVar(&f.images, "image", nil, "The new `[CONTAINER=]IMAGE`; repeat it for several containers")
	flags.StringArrayVar(&f.env, "env", nil, "Set `KEY=VALUE` in the containers that get an image, or in the only one")
	flags.StringArrayVarP(&f.files, "filename", "f", nil, "A Rollout, a Release, manifests or a KanaryDeployment in this `FILE`, or - for stdin; flags override it")
	flags.StringVar(&f.steps, "steps", weightsOf(defaults.Steps), "The canary's share of traffic at each step, as `PERCENTAGES`")
	flags.DurationVar(&f.hold, "hold", time.Duration(*defaults.Hold), "How long each step lasts")
	flags.StringArrayVar(&f.routes, "route", nil, "Set exact shares in this HTTPRoute or GRPCRoute, as `[NAMESPACE/]NAME`; repeat it for several")
	flags.StringVar(&f.traffic, "traffic", string(spec.TrafficPods), "`MODE` pods joins stable's Service; route sets weights in routes; mirror has them send copies; none gives only a Service of its own")
	flags.DurationVar(&f.drain, "drain", time.Duration(*defaults.Traffic.Drain), "How long the canary stays after it has left the routes")
	flags.StringVar(&f.promote, "promote", string(spec.PromoteAuto), "`MODE` auto, manual (after serin approve), external (by GitOps) or never")
	f.judging.define(command, spec.ChecksAuto)
	flags.Int32Var(&f.minPods, "canary-min", 0, "The fewest canary `PODS`")
	flags.Int32Var(&f.maxPods, "canary-max", 0, "Let the canary's HPA grow it to so many `PODS`")
	flags.StringVar(&f.cpu, "canary-cpu", "", "The CPU target of the canary's HPA, as a `PERCENT` of its requests")
	flags.Int32Var(&f.replicas, "canary-replicas", 0, "Fix the canary at so many `PODS`, with no HPA")
	flags.StringArrayVar(&f.notify, "notify", nil, "Tell the webhook at this `URL`, or at the one in the variable of this name, as for Slack")
	flags.StringVar(&f.at, "at", "", "Start at this `TIME`: 2026-03-01T22:00:00Z, or a local \"2026-03-01 22:00\"")
	flags.StringVar((*string)(&f.secrets), "secrets", "", "`MODE` keep releases with the cluster's Secrets, though the files change them")
	flags.StringVar((*string)(&f.hooks), "hooks", "", "`MODE` skip releases without the Helm pre-upgrade hooks that the files have")
	f.defineShared(command)
	completeWith(command, "secrets", string(secrets.Keep))
	completeWith(command, "hooks", string(input.SkipHooks))
	completeWith(command, "traffic", "pods", "route", "mirror", "none")
	completeWith(command, "promote", "auto", "manual", "external", "never")
}

func (f *requestFlags) documents(a *app) (input.Documents, error) {
	if len(f.files) == 0 {
		return nil, nil
	}
	return input.Read(f.files, a.in)
}

// request lays the arguments over the files.
func (f *requestFlags) request(a *app, args []string, documents input.Documents) (request protocol.Request, err error) {
	if request.Deployment, err = deploymentName(cmp.Or(args...)); err != nil {
		return request, err
	}
	if len(documents) > 0 {
		read, err := documents.Rollout(request.Deployment, *a.kubernetes.Namespace)
		if err != nil {
			return request, err
		}
		f.read, request = *read, read.Request
	}
	request.Namespace = cmp.Or(*a.kubernetes.Namespace, request.Namespace)
	return request, nil
}

func deploymentName(argument string) (string, error) {
	kind, name, hasKind := strings.Cut(argument, "/")
	if !hasKind {
		return argument, nil
	}
	if !slices.Contains([]string{"deploy", "deployment", "deployments"}, strings.TrimSuffix(strings.ToLower(kind), ".apps")) {
		return "", invalid("%s is not a Deployment: write NAME or deployment/NAME, and give the namespace with -n", argument)
	}
	return name, nil
}

// apply changes only what a flag was given for, and refuses with every problem of flags and request at once.
func (f *requestFlags) apply(request *protocol.Request) error {
	var problems []string
	when := func(flag string, set func() error) {
		if !f.flags.Changed(flag) {
			return
		}
		if err := set(); err != nil {
			problems = append(problems, fmt.Sprintf("--%s: %v", flag, err))
		}
	}
	r := &request.Rollout
	when("image", func() error { return f.setImages(r) })
	when("env", func() error { return f.setEnv(r) })
	changeIsKnown := len(problems) == 0 // else the request would also be said to release nothing
	when("steps", func() error { return f.setSteps(r) })
	when("canary-cpu", func() error { return f.setCPU(r) })
	problems = append(problems, f.judging.apply(&r.Judging)...)
	when("at", func() (err error) { r.At, err = parseTime(f.at); return err })
	when("secrets", func() error { return readMode(&f.secrets, secrets.Keep) })
	when("hooks", func() error { return readMode(&f.hooks, input.SkipHooks) })
	f.applyPlain(r)
	if changeIsKnown {
		problems = append(problems, f.read.Problems(*request)...)
	}
	if len(problems) == 0 && slices.ContainsFunc(r.Notify, spec.Notification.HasSecretURL) {
		problems = append(problems, "a notification's url is a secret, and would be stored in Temporal: put it in a variable, and give --notify its name")
	}
	return cmp.Or(verdict.Refusal(spec.CauseInvalid, problems...).Err(), protocol.CheckSize(*request, corev1.PodTemplateSpec{}))
}

// applyPlain is for the flags whose value needs no reading.
func (f *requestFlags) applyPlain(r *spec.Rollout) {
	f.flags.Visit(func(flag *pflag.Flag) {
		switch flag.Name {
		case "hold":
			r.Hold = new(spec.Duration(f.hold))
			for i := range r.Steps {
				r.Steps[i].Hold = nil
			}
		case "ready-timeout":
			r.ReadyTimeout = new(spec.Duration(f.readyTimeout))
		case "traffic":
			if r.Traffic.Mode = spec.TrafficMode(f.traffic); !spec.TrafficMode(strings.ToLower(f.traffic)).Routed() && len(f.routes) == 0 {
				r.Traffic.Route, r.Traffic.Routes = "", nil
			}
		case "route":
			if r.Traffic.Route, r.Traffic.Routes = "", f.routes; !f.flags.Changed("traffic") && !strings.EqualFold(string(r.Traffic.Mode), string(spec.TrafficMirror)) {
				r.Traffic.Mode = spec.TrafficRoute
			}
		case "drain":
			r.Traffic.Drain = new(spec.Duration(f.drain))
		case "promote":
			r.Promote = spec.PromoteMode(f.promote)
		case "canary-min":
			r.Autoscaling.MinReplicas = &f.minPods
		case "canary-max":
			r.Autoscaling.MaxReplicas = &f.maxPods
		case "canary-replicas":
			r.Replicas = &f.replicas
		case "notify":
			for _, to := range f.notify {
				notification := spec.Notification{URLFrom: &spec.Secret{Env: to}}
				if strings.ContainsAny(to, ":/.") {
					notification = spec.Notification{URL: to}
				}
				r.Notify = append(r.Notify, notification)
			}
		case "force":
			r.Force = f.force
		}
	})
}
