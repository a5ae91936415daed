package remote

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/serin-rollouts/serin/internal/kube"
	"github.com/serin-rollouts/serin/internal/lock"
	"github.com/serin-rollouts/serin/internal/verdict"
	"github.com/serin-rollouts/serin/internal/words"
	"github.com/serin-rollouts/serin/spec"
)

const (
	// answerTimeout is longer than another worker needs to take over from one that has died.
	answerTimeout, answerInterval = 30 * time.Second, 200 * time.Millisecond
	// controlLifetime allows for clocks that differ by a minute.
	controlLifetime = answerTimeout + time.Minute
)

// Control has the rollout's own worker approve, promote, pause or resume. An approval is for the gate that Find saw.
func (r *Rollout) Control(ctx context.Context, name, by string) error {
	refuse := func(cause spec.Cause, why string) error {
		return verdict.New(spec.Refused, cause, "cannot %s %s: %s", name, r.Deployment, why)
	}
	switch {
	case lock.Abandoned(r.lease, time.Now()):
		return refuse(spec.CauseInvalid, "its rollout has lost its worker: start that again, or clear it with "+r.cleanupCommand())
	case !r.Inventory.SharesProgress:
		return refuse(spec.CauseInvalid, "an earlier Serin began its rollout, which takes only `serin abort` from another machine")
	}
	control := lock.Control{ID: rand.Text(), Name: name, By: by, Gate: lock.ProgressOf(r.lease).Gate, Expires: time.Now().Add(controlLifetime)}
	data, err := json.Marshal(control)
	if err != nil {
		return err
	}
	defer r.withdraw(context.WithoutCancel(ctx), string(data))
	var answer lock.Answer
	var gone bool
	err = wait.PollUntilContextTimeout(ctx, answerInterval, answerTimeout, true, func(ctx context.Context) (_ bool, err error) {
		gone, err = r.refresh(ctx)
		if gone || err != nil {
			return gone, onlyPermanent(err)
		}
		answer = lock.ProgressOf(r.lease).Answer
		if answer.ID == control.ID {
			return true, nil
		}
		if lock.WaitingControl(r.lease, time.Now()).ID == "" { // else it is this one, or a colleague's that goes first
			err = r.patch(ctx, kube.Unchanged(r.lease), kube.Set(string(data), "metadata", "annotations", lock.ControlKey))
		}
		return false, onlyPermanent(err)
	})
	switch {
	case gone:
		return refuse(spec.CauseNotFound, "its rollout has just ended")
	case wait.Interrupted(err):
		return verdict.New("", spec.CauseUnreachable,
			"the worker of rollout %s did not answer within %s: see `serin status`, and whether its machine runs", r.ID, answerTimeout)
	case err != nil:
		return r.client.Refusal("", err)
	case answer.Objection != "":
		return refuse(spec.CauseInvalid, words.Line(answer.Objection, maxText))
	default:
		return nil
	}
}

// withdraw makes room for the next control. If it fails, this one expires.
func (r *Rollout) withdraw(ctx context.Context, control string) {
	ctx, cancel := context.WithTimeout(ctx, findTimeout)
	defer cancel()
	path := []string{"metadata", "annotations", lock.ControlKey}
	_ = r.patch(ctx, kube.Require(control, path...), kube.Set("", path...))
}

func (r *Rollout) patch(ctx context.Context, changes ...kube.Operation) error {
	_, err := kube.Patch(ctx, r.client.CoordinationV1().Leases(r.Namespace), r.lease.Name, changes...)
	return err
}

// onlyPermanent lets a poll go on through an outage. If the Lease is gone, the next refresh says so.
func onlyPermanent(err error) error {
	if kube.Permanent(err) && !apierrors.IsNotFound(err) {
		return err
	}
	return nil
}
