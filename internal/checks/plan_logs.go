package checks

import (
	"context"
	"io"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"

	"github.com/serin-rollouts/serin/internal/judge"
	"github.com/serin-rollouts/serin/internal/podlogs"
	"github.com/serin-rollouts/serin/internal/probes"
	"github.com/serin-rollouts/serin/internal/words"
	"github.com/serin-rollouts/serin/spec"
)

const (
	podsSurveyed, containersFollowed, kindsPlanned = 2, 4, 100

	addAccessLines = `print a line for each request, such as "GET /cart HTTP/1.1" 200, or JSON with its status and path`
)

// LogsPlan is how the pods' logs are read.
type LogsPlan struct {
	Filter podlogs.Filter `json:"filter"`
	Rules  judge.LogRules `json:"rules"`
	// AccessContainer is the one whose access lines count as requests, if stable has any. Two would count each request twice.
	AccessContainer string `json:"access,omitempty"`
	// Probes is how many access lines a second are probes that look like users' requests.
	Probes float64 `json:"probes,omitempty"`

	// hasRequests is set if stable's access lines had a user's request.
	hasRequests bool
}

func (l *LogsPlan) accessRules(rules judge.Rules) judge.Rules {
	rules.Probes, rules.OverheadIsUnsure = l.Probes, l.Probes > 0
	return rules
}

// followedIn lists the containers whose logs count. Init containers that have ended are not among them.
func followedIn(pod corev1.PodSpec, check spec.LogsCheck) (names []string) {
	sidecars := slices.DeleteFunc(slices.Clone(pod.InitContainers), func(c corev1.Container) bool { return c.RestartPolicy == nil })
	for _, container := range slices.Concat(pod.Containers, sidecars) {
		if slices.Contains(check.Containers, container.Name) || len(check.Containers) == 0 && !probes.IsMeshProxy(container.Name) {
			names = append(names, container.Name)
		}
	}
	return firstN(names, max(containersFollowed, len(check.Containers)))
}

func (a Access) logOpener(namespace string) podlogs.Open {
	return func(ctx context.Context, pod string, options *corev1.PodLogOptions) (io.ReadCloser, error) {
		return a.Client.CoreV1().Pods(namespace).GetLogs(pod, options).Stream(ctx)
	}
}

func findLogs(ctx context.Context, p *Planner, check spec.LogsCheck) (*LogsPlan, *absence) {
	pods := firstN(p.Serving, podsSurveyed)
	containers := followedIn(pods[0].Spec, check)
	for _, name := range check.Containers {
		if !slices.Contains(containers, name) && !slices.Contains(followedIn(p.Canary.Spec.Template.Spec, check), name) {
			all := followedIn(pods[0].Spec, spec.LogsCheck{})
			return nil, &absence{why: "the pods have no container " + name, fix: "name one of " + words.List(all)}
		}
	}
	probed := slices.Concat(probes.Of(pods[0].Spec), probes.Of(p.Canary.Spec.Template.Spec))
	plan := &LogsPlan{
		Filter: podlogs.Filter{Ignore: check.Ignore, ProbePaths: probes.PathPattern(probed, nonUserPaths(p.Request, pods[0])...)},
		Rules:  judge.LogRules{Warmup: time.Duration(*p.Request.Warmup)},
	}
	surveys := make([]podlogs.Survey, len(pods)*len(containers))
	var readFunc errgroup.Group
	for i := range surveys {
		readFunc.Go(func() (err error) {
			pod, container := pods[i/len(containers)], containers[i%len(containers)]
			surveys[i], err = podlogs.SurveyOf(ctx, p.logOpener(p.Variables.Namespace), pod, container, plan.Filter, p.Redact)
			return err
		})
	}
	if err := readFunc.Wait(); err != nil {
		return nil, couldNot("read stable's logs", err, "grant get on pods/log")
	}
	plan.learn(surveys, containers, pods[0])
	return plan, nil
}

func planLogs(_ context.Context, p *builtInPlanner) {
	p.logsCheck.BestEffort = true // a silent log can never prove anything
	if !p.add(p.logsCheck, "Logs are", p.noLogs) {
		return
	}
	switch {
	case p.plan.Logs.AccessContainer == "":
		p.note("Panics and stack traces in the logs are compared. Stable logs no access lines: to add them, %s", addAccessLines)
	case p.plan.Primary == FromLogs:
		p.note("Panics and stack traces in the logs are compared")
	default:
		p.note("Panics and stack traces in the logs are compared, and so are the access lines of container %s", p.plan.Logs.AccessContainer)
	}
}

// nonUserPaths are those that scrapers and Serin's own checks call, and so are no evidence.
func nonUserPaths(request spec.Request, pod *corev1.Pod) []string {
	paths := []string{request.Metrics.Path, pod.Annotations["prometheus.io/path"]}
	for _, check := range request.Checks {
		if check.HTTP != nil {
			paths = append(paths, check.HTTP.Path)
		}
	}
	return paths
}

// learn needs the surveys in order: all containers of the first pod, then of the next.
func (l *LogsPlan) learn(surveys []podlogs.Survey, containers []string, pod *corev1.Pod) {
	remember := func(ids []string, kinds []podlogs.Kind) []string {
		for _, kind := range kinds {
			if len(ids) < kindsPlanned && !slices.Contains(ids, kind.ID) {
				ids = append(ids, kind.ID)
			}
		}
		return ids
	}
	var best podlogs.Counts
	for i, survey := range surveys {
		l.Rules.Usual, l.Rules.AtStart = remember(l.Rules.Usual, survey.Latest.Kinds), remember(l.Rules.AtStart, survey.AtStart.Kinds)
		l.Rules.StartIsKnown = l.Rules.StartIsKnown || survey.StartIsKnown
		lately := survey.Latest
		if lately.Requests.Requests > best.Requests.Requests || best.Requests.Requests == 0 && lately.AccessLines > best.AccessLines {
			best, l.AccessContainer = lately, containers[i%len(containers)]
		}
	}
	unlabelled := slices.DeleteFunc(probes.Unlabelled(probes.Of(pod.Spec)), func(probe probes.Probe) bool {
		return best.NamesKubelet && !probe.Command
	})
	l.Probes, l.hasRequests = probes.PerSecond(unlabelled), best.Requests.Requests > 0
}
