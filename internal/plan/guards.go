package plan

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"go.temporal.io/sdk/activity"
	"k8s.io/utils/ptr"

	"github.com/serin-rollouts/serin/internal/calendar"
	"github.com/serin-rollouts/serin/internal/connect"
	"github.com/serin-rollouts/serin/internal/protocol"
	"github.com/serin-rollouts/serin/internal/verdict"
	"github.com/serin-rollouts/serin/spec"
)

// Guards are what stands before and after the canary. An undo has none.
type Guards struct {
	// Calendar is the request's own. Where it is set, the calendar is looked at again before the promotion.
	Calendar *calendar.Calendar `json:"calendar,omitempty"`
	// Opens is when a rollout that waits for its window starts.
	Opens time.Time `json:"opens,omitzero"`
	// Forced is set if the request itself has force. Force in the settings passes no freeze, since nobody chose that for this release.
	Forced bool `json:"forced,omitempty"`
	// Passed has the freezes and the alerts that force has passed.
	Passed []string      `json:"passed,omitempty"`
	Bake   spec.Duration `json:"bake,omitempty"`
}

// checkCalendar refuses a start that the freezes or the windows do not allow.
func (p planning) checkCalendar(ctx context.Context, mayWait bool) error {
	if p.request.Undo {
		return nil
	}
	guards, own, start := &p.result.Guards, calendar.Calendar{}.With(p.own), time.Now()
	guards.Calendar, guards.Forced = &own, p.own.Force
	if p.request.At.After(start) {
		start = p.request.At
	}
	// A release was planned while it was allowed. Refusing a later wave would stop it half way, and might undo the earlier ones.
	isLaterWave := p.request.Member.Release != "" && activity.GetInfo(ctx).WorkflowType.Name == protocol.RolloutWorkflow
	switch closure := p.settings.Calendar(own).At(start); {
	case closure.Why == "":
	case mayWait && !closure.Opens.IsZero() && (p.request.WaitForWindow || isLaterWave && !guards.Forced):
		guards.Opens = closure.Opens
		p.settingsNotes = append(p.settingsNotes, "It waits to start, as "+closure.String())
	case guards.Forced:
		guards.Passed = append(guards.Passed, closure.Why)
	default:
		refusal := verdict.New(spec.Refused, spec.CauseFrozen, "%s", closure)
		refusal.Advice = "In an emergency give --force, which the result records. `serin undo` is never held back"
		if mayWait && !closure.Opens.IsZero() {
			refusal.Advice = "Wait for that with --at next-window. " + refusal.Advice
		}
		return refusal
	}
	return nil
}

// planBake refuses only a bake that the request itself asks for, so that a namespace's default does not stand in the way of other modes.
func (p planning) planBake() (problems []string) {
	bake := ptr.Deref(p.request.Bake, 0)
	var obstacle string
	switch {
	case bake == 0, p.request.Undo:
		return nil
	case !p.request.Promote.UpdatesStable():
		obstacle = fmt.Sprintf("with --promote %s Serin promotes nothing, and so could undo nothing", p.request.Promote)
	case ptr.Deref(p.cluster.Stable.Spec.RevisionHistoryLimit, 1) == 0:
		return []string{"a bake could not undo the release, as revisionHistoryLimit is 0: raise that, or give --bake 0s"}
	default:
		p.result.Guards.Bake = bake
		p.result.Notes = append(p.result.Notes, fmt.Sprintf("After the promotion it bakes for %s: "+
			"the pods are compared with their past, and the release is undone if they go bad", bake))
		return nil
	}
	if p.own.Bake != nil {
		return []string{obstacle + ": leave out --bake"}
	}
	p.result.Notes = append(p.result.Notes, "It does not bake: "+obstacle)
	return nil
}

// checkCredentials is part of the plan, since only that knows the holds and the bake of the settings, and when a window opens.
func (p planning) checkCredentials() error {
	if actsAsCaller := p.target.Connection != ""; !actsAsCaller {
		return nil // a worker's own credentials are renewed where it is deployed
	}
	request, guards := p.request.Request, p.result.Guards
	end := connect.HoldsEnd(request, cmp.Or(guards.Opens, time.Now()))
	if guards.Calendar != nil && request.Promote != spec.PromoteNever { // a freeze may have begun by then
		end = cmp.Or(p.settings.Calendar(*guards.Calendar).At(end).Opens, end)
	}
	return connect.CheckExpiry(request, end.Add(time.Duration(guards.Bake)), connect.Expiry(p.client.LatestConfig()))
}
