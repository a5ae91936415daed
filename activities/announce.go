package activities

import (
	"context"
	"net/http"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/serin-rollouts/serin/internal/notify"
	"github.com/serin-rollouts/serin/internal/ownership"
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

// Notify sends the notice to one webhook.
func (a *Activities) Notify(ctx context.Context, connection string, to spec.Notification, notice spec.Notice) (err error) {
	address := to.URL
	if to.URLFrom != nil {
		address, err = a.Connections.Secret(connection, *to.URLFrom, "")
	} else {
		err = a.Connections.Permit(address)
	}
	if err != nil {
		return err
	}
	return notify.Send(ctx, http.DefaultTransport, address, to.Format, notice)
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
