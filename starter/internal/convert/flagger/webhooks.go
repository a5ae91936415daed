package flagger

import (
	"cmp"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/serin-rollouts/serin/spec"
	"github.com/serin-rollouts/serin/starter/internal/convert"
)

const (
	// testerImage has the programs that a command for Flagger's load tester expects.
	testerImage = "ghcr.io/fluxcd/flagger-loadtester:0.38.0"

	defaultWebhookTimeout = 10 * time.Second
	// A Job's timeout includes the start of its pod, whereas the load tester is already running.
	timeToStart = time.Minute
)

// convertWebhooks never quotes a URL or a command, which may hold a token.
func (c *converter) convertWebhooks() {
	for i, hook := range c.analysis.Webhooks {
		switch at, kind := c.at.Item("webhooks", i), cmp.Or(hook.Type, "rollout"); kind {
		case "pre-rollout", "rollout":
			c.convertTest(at, hook)
		case "confirm-rollout", "confirm-traffic-increase", "confirm-promotion":
			c.convertGate(at, hook)
		case "rollback":
			c.convertRollback(at, hook)
		case "post-rollout", "event":
			c.Note(at, "webhook %s left out: to hear of a rollout's start and verdict, set notify", hook.Name)
		default:
			c.Refuse(at, "webhook %s has the type %s, which is not known, and may be a gate: correct it, or remove it", hook.Name, kind)
		}
	}
}

// callsTester reports whether the webhook goes to this path of Flagger's load tester.
func (w webhook) callsTester(path string) bool {
	address, err := url.Parse(w.URL)
	return err == nil && strings.Contains(address.Host, "loadtester") && address.Path == path
}

// onlyMakesLoad reports whether the load tester answers at once, so that the webhook judges nothing.
func (w webhook) onlyMakesLoad() bool {
	return w.Metadata.Type == "ngrinder" || w.Metadata.Cmd != "" && cmp.Or(w.Metadata.Type, "cmd") == "cmd"
}

func (c *converter) convertTest(at convert.Place, hook webhook) {
	switch {
	case hook.onlyMakesLoad():
		c.Note(at, "load test %s left out: Serin makes no traffic, so run it beside the rollout if users send too little", hook.Name)
	case hook.Type != "pre-rollout":
		c.Refuse(at, "webhook %s can fail the canary at every interval, and Serin does not call it: "+
			"make it a pre-rollout command of type bash, or remove it and add an http or promql check to the printed file", hook.Name)
	case hook.Metadata.Type != "bash" || hook.Metadata.Cmd == "":
		c.Refuse(at, "webhook %s is a test that Serin cannot run, as only a command of type bash becomes a Job: "+
			"remove it, and add a job check to the printed file", hook.Name)
	case c.namesPrimary(hook.Metadata.Cmd):
		c.Refuse(at, "the command of webhook %s names Flagger's primary, which will be gone: call Service %s", hook.Name, c.service)
	default:
		timeout := spec.Duration(cmp.Or(c.Duration(at.Key("timeout"), hook.Timeout), defaultWebhookTimeout) + timeToStart)
		// Kubernetes reads $(NAME) and $$ in a command, and turns each $$ back into $.
		command := []string{"bash", "-c", strings.ReplaceAll(hook.Metadata.Cmd, "$", "$$")}
		c.AddCheck(hook.Name, spec.Check{Job: &spec.JobCheck{Image: testerImage, Command: command, Timeout: &timeout}})
		c.Note(at, "webhook %s becomes a Job with the load tester's public image, without your tester's files or rights, "+
			"and with %s more to start", hook.Name, spec.Duration(timeToStart))
	}
}

func (c *converter) convertGate(at convert.Place, hook webhook) {
	switch {
	case hook.callsTester("/gate/approve"):
		c.Note(at, "webhook %s left out: the load tester's /gate/approve always approves", hook.Name)
		return
	case hook.Type == "confirm-rollout":
		c.Refuse(at, "webhook %s decides whether a canary may start, and Serin starts one when it is run: "+
			"remove it, and ask in CI, before Serin runs", hook.Name)
		return
	case hook.Type == "confirm-promotion":
		c.Request.Promote = spec.PromoteManual
	case !c.hasWeights():
		c.Note(at, "webhook %s left out: Flagger too asks it only between weights", hook.Name)
		return
	default:
		c.approveEveryWeight()
	}
	c.Note(at, "webhook %s is not called: Serin waits for `serin approve` in its place, for up to %s", hook.Name, spec.MaxWait)
}

// approveEveryWeight asks where Flagger does, which is also before the first weight and after the last.
func (c *converter) approveEveryWeight() {
	steps := c.Request.Steps
	if len(steps) > 0 && steps[0].Weight > 0 {
		steps = slices.Insert(steps, 0, spec.Step{Hold: new(spec.Duration)})
	}
	for i := range steps {
		steps[i].Approval = &spec.Approval{}
	}
	c.Request.Steps = steps
}

func (c *converter) convertRollback(at convert.Place, hook webhook) {
	if hook.callsTester("/rollback/check") {
		c.Note(at, "webhook %s left out: in place of the load tester's /rollback/open, run `serin abort`", hook.Name)
		return
	}
	c.Refuse(at, "webhook %s can roll the canary back, and Serin does not call it: remove it, and have that system run `serin abort`",
		hook.Name)
}
