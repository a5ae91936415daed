package activities

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/serin-rollouts/serin/internal/checks"
	"github.com/serin-rollouts/serin/internal/kube"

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

// PostEvent puts the notice on the Deployment, where `kubectl describe` shows it. Without the right to do so, it does nothing.
func (a *Activities) PostEvent(ctx context.Context, connection string, uid types.UID, notice spec.Notice) error {
	err := a.client(connection).run(func(c *kube.Client) error {
		options := metav1.CreateOptions{FieldManager: ownership.Manager}
		_, err := c.CoreV1().Events(notice.Namespace).Create(ctx, notify.Event(notice, uid), options)
		return kube.FailedTo("post an Event", err)
	})
	if apierrors.IsAlreadyExists(err) || apierrors.IsForbidden(err) || apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

// NoticeAttempts is how often a notice is tried, unless the webhook answers that it is throttled.
const NoticeAttempts = 3

// Notify sends the notice to one webhook.
func (a *Activities) Notify(ctx context.Context, connection string, to spec.Notification, notice spec.Notice) error {
	return withNoticeRetry(sendNotice(ctx, a.access(nil, connection, template.Pair{}), to, notice), activity.GetInfo(ctx).Attempt)
}

func sendNotice(ctx context.Context, access checks.Access, to spec.Notification, notice spec.Notice) (err error) {
	address := to.URL
	if to.URLFrom != nil {
		address, err = access.Secret(*to.URLFrom, "")
	} else {
		err = access.Permit(address)
	}
	if err != nil {
		return err
	}
	transport := access.Direct()
	defer transport.CloseIdleConnections()
	return notify.Send(ctx, transport, address, to.Format, notice)
}

func withNoticeRetry(err error, attempt int32) error {
	if throttled, isThrottled := errors.AsType[*notify.ThrottledError](err); isThrottled {
		// The rollouts of a wave all send at once, and must not all retry at once.
		return &retryError{cause: err, after: wait.Jitter(throttled.RetryAfter, 1) + rand.N(time.Duration(attempt)*time.Second)}
	}
	if err != nil && attempt >= NoticeAttempts {
		return &retryError{cause: err, never: true}
	}
	return err
}

// Ended is what a worker's metrics record of a rollout.
type Ended struct {
	Outcome spec.Outcome  `json:"outcome"`
	Cause   spec.Cause    `json:"cause"`
	Took    time.Duration `json:"took"`
	// RollbackTook is 0 unless a canary had to lose its traffic.
	RollbackTook time.Duration `json:"rollbackTook,omitempty"`
}

// CountEnd updates the worker's metrics.
func (a *Activities) CountEnd(_ context.Context, ended Ended) error {
	if a.OnEnd != nil {
		a.OnEnd(ended)
	}
	return nil
}
