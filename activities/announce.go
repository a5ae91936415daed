package activities

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"go.temporal.io/sdk/activity"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/serin-rollouts/serin/internal/notify"
	"github.com/serin-rollouts/serin/internal/ownership"
	"github.com/serin-rollouts/serin/internal/template"
	"github.com/serin-rollouts/serin/spec"
)

// PostEvent puts the notice on the Deployment, where `kubectl describe` shows it. Without the right to, it does nothing.
func (a *Activities) PostEvent(ctx context.Context, connection string, uid types.UID, notice spec.Notice) error {
	client, err := a.Connections.Client(connection)
	if err != nil {
		return err
	}
	_, err = client.CoreV1().Events(notice.Namespace).Create(ctx, notify.Event(notice, uid), metav1.CreateOptions{FieldManager: ownership.Manager})
	if apierrors.IsAlreadyExists(err) || apierrors.IsForbidden(err) || apierrors.IsNotFound(err) {
		return nil
	}
	return failedTo("post an Event", err)
}

// NoticeAttempts is how often a notice is tried, unless its receiver asks for patience.
const NoticeAttempts = 3

// Notify sends the notice to one webhook.
func (a *Activities) Notify(ctx context.Context, connection string, to spec.Notification, notice spec.Notice) (err error) {
	defer func() {
		if _, throttled := errors.AsType[*retryError](err); err != nil && !throttled && activity.GetInfo(ctx).Attempt >= NoticeAttempts {
			err = &retryError{cause: err, never: true}
		}
	}()
	address := to.URL
	if to.URLFrom != nil {
		address, err = a.Connections.Secret(connection, *to.URLFrom, "")
	} else {
		err = a.Connections.Permit(address)
	}
	if err != nil {
		return err
	}
	transport := a.access(nil, connection, template.Pair{}).Direct()
	defer transport.CloseIdleConnections()
	err = notify.Send(ctx, transport, address, to.Format, notice)
	if throttled, isThrottled := errors.AsType[*notify.ThrottledError](err); isThrottled {
		// The rollouts of a wave all come at once, and must not all come back at once.
		delay := wait.Jitter(throttled.RetryAfter, 1) + rand.N(time.Duration(activity.GetInfo(ctx).Attempt)*time.Second) //nolint:gosec // no secret
		return &retryError{cause: err, after: delay}
	}
	return err
}

// Ended is a rollout for a worker's metrics.
type Ended struct {
	Outcome spec.Outcome  `json:"outcome"`
	Cause   spec.Cause    `json:"cause"`
	Took    time.Duration `json:"took"`
	// RollbackTook is 0 unless a canary had to lose its traffic.
	RollbackTook time.Duration `json:"rollbackTook,omitempty"`
}

// CountEnd tells the worker's metrics.
func (a *Activities) CountEnd(_ context.Context, ended Ended) error {
	if a.OnEnd != nil {
		a.OnEnd(ended)
	}
	return nil
}
