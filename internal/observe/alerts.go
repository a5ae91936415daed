package observe

import (
	"context"
	"time"

	"github.com/serin-rollouts/serin/internal/await"
	"github.com/serin-rollouts/serin/internal/checks"
)

const alertsInterval = 5 * time.Second

// AwaitCalm waits until no alert holds the start back, and reports false if one still does at the deadline.
// A source that fails is no sign of calm, so it is only asked again.
func AwaitCalm(ctx context.Context, access checks.Access, plan checks.Plan, deadline time.Time) (bool, error) {
	defer await.KeepAlive(ctx)()
	for time.Now().Before(deadline) {
		if err := await.Idle(ctx, nil, min(alertsInterval, time.Until(deadline))); err != nil {
			return false, err
		}
		if calm, err := checks.AlertsAreCalm(ctx, access, plan); calm && err == nil {
			return true, nil
		}
	}
	return false, nil
}
