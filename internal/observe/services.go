package observe

import (
	"context"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/serin-rollouts/serin/internal/verdict"
	"github.com/serin-rollouts/serin/internal/words"
	"github.com/serin-rollouts/serin/spec"
)

// Services are polled, because the Role of an earlier release does not let Serin watch them.
// A missing one is read a second time, so that a tool may delete and create it.
const servicesEvery, secondLookAfter = 10 * time.Second, 2 * time.Second

// servicePoll notices when no request can reach the canary any more.
type servicePoll struct {
	due  time.Time
	lost bool
}

func (p *servicePoll) check(ctx context.Context, s *watches, now time.Time) error {
	if p.due.IsZero() {
		p.due = now.Add(servicesEvery)
	}
	if now.Before(p.due) || len(s.Stable.Services) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, secondLookAfter)
	defer cancel()
	for _, name := range s.Stable.Services {
		// If the call fails otherwise, assume that the Service is there.
		if _, err := s.client.CoreV1().Services(s.Namespace).Get(ctx, name, metav1.GetOptions{}); !apierrors.IsNotFound(err) {
			*p = servicePoll{due: now.Add(servicesEvery)}
			return nil
		}
	}
	if !p.lost {
		*p = servicePoll{due: now.Add(secondLookAfter), lost: true}
		return nil
	}
	lost := verdict.New(spec.Aborted, spec.CauseStableChanged, "someone deleted Service %s during the rollout, so no request reaches %s",
		words.List(s.Stable.Services), s.Deployment)
	lost.Advice = "Create the Service again, and run the rollout again"
	return lost
}
