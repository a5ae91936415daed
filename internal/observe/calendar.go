package observe

import (
	"context"
	"strings"
	"time"

	"github.com/serin-rollouts/serin/internal/await"
	"github.com/serin-rollouts/serin/internal/calendar"
	"github.com/serin-rollouts/serin/internal/kube"
	"github.com/serin-rollouts/serin/internal/settings"
	"github.com/serin-rollouts/serin/internal/verdict"
)

// calendarInterval is how soon a freeze that is lifted by hand lets a rollout go on.
const calendarInterval = 10 * time.Second

// CalendarWait asks whether a rollout may be promoted.
type CalendarWait struct {
	// Own is the request's calendar. The settings' is read anew, since a freeze may have been declared since the plan.
	Own calendar.Calendar `json:"own"`
	// With Known, the answer comes once it is another, or at the Deadline.
	Known    string    `json:"known,omitempty"`
	Deadline time.Time `json:"deadline,omitzero"`
}

// AwaitCalendar returns why the rollout may not be promoted now, if anything.
func AwaitCalendar(ctx context.Context, client *kube.Client, rollout RolloutRef, wait CalendarWait) (closure calendar.Closure, _ error) {
	s := startWatches(client, rollout)
	defer s.set.Close()
	var nextRead time.Time
	err := await.Until(ctx, s.set, &struct{}{}, func(now time.Time) (bool, time.Time, error) {
		stable := s.stable.One()
		if stable == nil || now.Before(nextRead) { // if stable is gone, the watch ends the rollout
			return false, nextRead, nil
		}
		sources, err := settings.Read(ctx, client, stable)
		closure = sources.Calendar(wait.Own).At(now)
		if wrong := verdict.In(err); wrong != nil {
			problems := strings.Join(append([]string{wrong.Reason}, wrong.Details...), "; ")
			closure = calendar.Closure{Why: "its settings, which may have a freeze, are wrong: " + problems}
		} else if err != nil {
			return false, now, err
		} else if sources.Hidden && closure.Why == "" {
			closure.Why = "Serin lacks the permission to get ConfigMap " + settings.ConfigMap + ", which may have a freeze"
		}
		if nextRead = now.Add(calendarInterval); !closure.Opens.IsZero() && closure.Opens.Before(nextRead) {
			nextRead = closure.Opens
		}
		return closure.String() != wait.Known || wait.Known == "" || now.After(wait.Deadline), nextRead, nil
	})
	return closure, err
}
