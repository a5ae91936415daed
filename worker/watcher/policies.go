package watcher

import (
	"cmp"
	"context"
	"sync"
	"time"

	"go.uber.org/zap"
	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/serin-rollouts/serin/internal/gitops"
)

// policyLasts is how long an answer counts. A missing policy is looked for at each resync.
const policyLasts = 5 * time.Minute

// policies has the policy of each namespace with an opted-in Deployment.
type policies struct {
	mu    sync.Mutex
	known map[string]knownPolicy
}

type knownPolicy struct {
	policy gitops.Policy
	until  time.Time
}

func (w *Watcher) policyOf(ctx context.Context, deployment *appsv1.Deployment) (gitops.Policy, error) {
	w.policies.mu.Lock()
	defer w.policies.mu.Unlock()
	before := w.policies.known[deployment.Namespace]
	if time.Now().Before(before.until) {
		return before.policy, nil
	}
	policy, err := gitops.PolicyOf(ctx, w.Client, deployment)
	if err != nil {
		return policy, err
	}
	found := knownPolicy{policy, time.Now().Add(policyLasts)}
	if policy == gitops.NoPolicy {
		found.until = time.Now().Add(resync / 2)
	}
	if w.policies.known == nil {
		w.policies.known = map[string]knownPolicy{}
	}
	w.policies.known[deployment.Namespace] = found
	if policy != before.policy {
		w.logPolicy(deployment.Namespace, policy)
	}
	return policy, nil
}

// reportPolicy is for the start, when no Deployment has opted in yet.
func (w *Watcher) reportPolicy(ctx context.Context, namespace string) {
	namespace = cmp.Or(namespace, metav1.NamespaceDefault)
	policy, err := gitops.PolicyIn(ctx, w.Client, namespace)
	if err != nil {
		w.Logger.Info("The admission policy is looked for once a Deployment has opted in", zap.String("namespace", namespace), zap.Error(err))
		return
	}
	w.logPolicy(namespace, policy)
}

func (w *Watcher) logPolicy(namespace string, policy gitops.Policy) {
	if policy == gitops.NoPolicy {
		w.Logger.Warn(gitops.PolicyMissing, zap.String("namespace", namespace))
		return
	}
	w.Logger.Info("An admission policy holds new templates", zap.String("namespace", namespace), zap.String("policy", string(policy)))
}
