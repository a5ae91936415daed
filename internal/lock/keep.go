package lock

import (
	"context"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/serin-rollouts/serin/internal/await"
	"github.com/serin-rollouts/serin/internal/connect"
	"github.com/serin-rollouts/serin/internal/kube"
	"github.com/serin-rollouts/serin/internal/verdict"
	"github.com/serin-rollouts/serin/internal/words"
	"github.com/serin-rollouts/serin/spec"
)

const (
	renewTimeout = 5 * time.Second
	longestName  = 100
)

// Listening says which controls on the Lease a rollout takes.
type Listening struct {
	ToControls bool `json:"toControls,omitempty"`
	// Answered is the ID of the last control that it took.
	Answered string `json:"answered,omitempty"`
}

// Keep renews the Lease until it is cancelled, or returns a control that someone has put there. It fails when the Lease is lost,
// or has gone unrenewed for so long that others take it for abandoned. That bounds every wait on a cluster that is down.
// With heedAbort, it also fails with a reason to roll back.
func Keep(ctx context.Context, newClient func() (*kube.Client, error), held Lock, heedAbort bool, listening Listening) (Control, error) {
	client, err := newClient()
	if err != nil {
		return Control{}, err
	}
	watches := client.NewWatchSet(held.Namespace)
	defer watches.Close()
	cache, renewals := watches.Lease(held.LockName()), renewals{succeeded: time.Now()}
	defer await.KeepAlive(ctx)()
	for {
		if err := await.Idle(ctx, watches.Changed, await.PollEvery); err != nil {
			return Control{}, err
		}
		lease := cache.One()
		if renewals.seenLease && lease == nil {
			return Control{}, lockLost(held)
		}
		if lease != nil && lease.UID == held.UID && Holder(lease) == held.Identity() {
			renewals.seenLease = true
			if reason := reasonToRollBack(lease, connect.Expiry(client.LatestConfig()), time.Now()); heedAbort && reason != nil {
				return Control{}, reason
			}
			if control := WaitingControl(lease, time.Now()); listening.takes(control) {
				return control, nil
			}
			if time.Duration(Silence(lease, time.Now())) < RenewEvery {
				continue
			}
		}
		if !renewals.mayTry(time.Now()) {
			continue
		}
		renewals.tried = time.Now()
		if err := renewals.note(renew(ctx, newClient, held), time.Now()); err != nil {
			return Control{}, err
		}
	}
}

func (l Listening) takes(control Control) bool {
	return l.ToControls && control.ID != "" && control.ID != l.Answered
}

// renewals paces the attempts to renew a Lease.
type renewals struct {
	succeeded, tried time.Time
	// seenLease is set once the cache has shown the Lease as held.
	seenLease bool
}

func (r *renewals) mayTry(now time.Time) bool {
	cacheIsFilling := !r.seenLease && now.Sub(r.succeeded) < time.Second
	return !cacheIsFilling && now.Sub(r.tried) >= await.PollEvery
}

// note takes the outcome of an attempt, and fails if there is no point in another.
func (r *renewals) note(err error, now time.Time) error {
	switch {
	case err == nil:
		r.succeeded = now
	case verdict.In(err) != nil, kube.Permanent(err):
		return err
	case now.Sub(r.succeeded) > StaleAfter:
		return verdict.New(spec.Inconclusive, spec.CauseClusterError, "the cluster has failed for %s: %v", spec.Duration(StaleAfter), err)
	}
	return nil
}

func reasonToRollBack(lease *coordinationv1.Lease, credentialsEnd, now time.Time) *verdict.Verdict {
	if by := lease.Annotations[AbortKey]; by != "" {
		return verdict.New(spec.Aborted, spec.CauseRequested, "stopped by %s, through the Lease", words.Line(by, longestName))
	}
	if credentialsEnd.IsZero() || credentialsEnd.Sub(now) > connect.TimeToRollBack {
		return nil
	}
	// A promotion or an undo goes on: Kubernetes finishes it with no credentials.
	if record, err := Read(lease); err != nil || record.Template != nil || record.Inventory.Canary == "" {
		return nil // a damaged Lease is for the clean-up to report
	}
	return verdict.New(spec.Inconclusive, spec.CauseCredentialsExpiring,
		"the rollout's credentials expire at %s, and could not remove the canary after that", credentialsEnd.UTC().Format(time.RFC3339))
}

func renew(ctx context.Context, newClient func() (*kube.Client, error), held Lock) error {
	client, err := newClient()
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, renewTimeout)
	defer cancel()
	if err := Write(ctx, client, held, kube.Set(metav1.NowMicro(), "spec", "renewTime")); err != nil {
		return err
	}
	// Only the holder of the Lease may keep the canary alive. A passing error does no harm: five more renewals come before the deadline.
	if err := postponeExpiry(ctx, client, held); verdict.In(err) != nil || kube.Permanent(err) {
		return err
	}
	return nil
}
