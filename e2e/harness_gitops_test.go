package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/serin-rollouts/serin/internal/gitops"
)

// policyLabel chooses a namespace's policy, so that both can be tested on one cluster.
const policyLabel = "e2e.test/policy"

const specAnnotation = "serin.dev/spec"

var installPolicies sync.Once

// heldShop has opted in, and its team applies to the cluster.
type heldShop struct {
	*shop
	policy gitops.Policy
}

func forEachPolicy(t *testing.T, test func(*testing.T, *heldShop)) {
	t.Parallel()
	for _, policy := range []gitops.Policy{gitops.Hold, gitops.Guard} {
		t.Run(string(policy), func(t *testing.T) { test(t, openHeldShop(t, policy)) })
	}
}

// openHeldShop starts no watcher.
func openHeldShop(t *testing.T, policy gitops.Policy) *heldShop {
	h := &heldShop{newShop(t), policy}
	h.ownHome()
	installPolicies.Do(func() {
		h.installPolicy("hold.yaml", gitops.Hold)
		h.installPolicy("guard.yaml", gitops.Guard)
	})
	label := fmt.Appendf(nil, `{"metadata": {"labels": {%q: %q}}}`, policyLabel, policy)
	_, err := cluster.CoreV1().Namespaces().Patch(t.Context(), h.namespace, types.MergePatchType, label, metav1.PatchOptions{})
	require.NoError(t, err)
	h.eventually("the policy is in force", func() bool {
		found, err := gitops.PolicyIn(t.Context(), cluster.Client, h.namespace)
		return err == nil && found == policy
	})
	h.manifest.Labels = map[string]string{gitops.Label: gitops.Auto}
	h.manifest.Annotations = map[string]string{specAnnotation: "{steps: [{weight: 20}], hold: 2s, checkMode: health, warmup: 0s}"}
	h.open()
	return h
}

// installPolicy applies a file of deploy/gitops, in the version that the cluster serves, and binds it to the namespaces that ask for it.
func (h *heldShop) installPolicy(file string, policy gitops.Policy) {
	text, err := os.ReadFile("../deploy/gitops/" + file)
	require.NoError(h, err)
	for document := range strings.SplitSeq(string(text), "\n---\n") {
		entry, err := cluster.Catalog().Find("", "MutatingAdmissionPolicy")
		require.NoError(h, err)
		if policy == gitops.Hold {
			document = strings.Replace(document, "admissionregistration.k8s.io/v1\n", entry.APIVersion()+"\n", 1)
		}
		scope := fmt.Sprintf("spec: {matchResources: {namespaceSelector: {matchLabels: {%s: %s}}}, policyName:", policyLabel, policy)
		h.put("%s", strings.Replace(document, "spec: {policyName:", scope, 1))
	}
}

func (h *heldShop) startWatcher() *command {
	h.Helper()
	watcher := h.serin("server", "--watch", "--namespaces", h.namespace).awaitOutput("Watching Deployments")
	if h.policy == gitops.Guard {
		h.eventually("it is paused", func() bool { return h.stable().Spec.Paused })
	}
	return watcher
}

// merge applies a version. The guard refuses that until a promotion is over.
func (h *heldShop) merge(tag string) {
	h.Helper()
	h.pod().Containers[0].Image = image(tag)
	h.eventually("the apply is taken", func() bool {
		err := h.apply()
		if h.policy != gitops.Guard || err != nil && !strings.Contains(err.Error(), "Apply again") {
			require.NoError(h, err)
		}
		return err == nil
	})
}

// selfHeal applies the manifest as it is now by force, again and again, until it is stopped.
func (h *heldShop) selfHeal() (stop func()) {
	data, err := json.Marshal(h.manifest)
	require.NoError(h, err)
	ctx, cancel := context.WithCancel(h.Context())
	var applying sync.WaitGroup
	applying.Go(func() {
		wait.UntilWithContext(ctx, func(ctx context.Context) {
			_, _ = cluster.AppsV1().Deployments(h.namespace).Patch(ctx, h.manifest.Name, types.ApplyPatchType, data,
				metav1.PatchOptions{FieldManager: team, Force: new(true)}) // such a tool only tries again
		}, time.Second/2)
	})
	return func() {
		cancel()
		applying.Wait()
	}
}

func (h *heldShop) awaitState(state gitops.State) {
	h.Helper()
	h.eventually("its state is "+string(state), func() bool { return gitops.StateOf(h.stable()) == state })
}

// awaitRest waits until nothing is held, and every pod runs that version.
func (h *heldShop) awaitRest(tag string) {
	h.Helper()
	h.awaitState(map[gitops.Policy]gitops.State{gitops.Guard: gitops.Idle}[h.policy])
	h.eventually("its pods run "+tag, func() bool { return h.running() == image(tag) && len(h.leftovers()) == 0 })
}

// running lists the images of stable's pods, each once.
func (h *heldShop) running() string {
	var images []string
	for _, pod := range h.pods("!" + ofSerin.LabelSelector) {
		if pod.DeletionTimestamp == nil {
			images = append(images, pod.Spec.Containers[0].Image)
		}
	}
	return strings.Join(slices.Compact(slices.Sorted(slices.Values(images))), " ")
}

// told has the Deployment's Events of that reason.
func (h *heldShop) told(reason string) (messages []string) {
	h.Helper()
	events, err := cluster.CoreV1().Events(h.namespace).List(h.Context(), metav1.ListOptions{FieldSelector: "reason=" + reason})
	require.NoError(h, err)
	for _, event := range events.Items {
		messages = append(messages, event.Message)
	}
	return messages
}

// asKubectl patches as `kubectl rollout` does.
func (h *heldShop) asKubectl(patch string) error {
	_, err := cluster.AppsV1().Deployments(h.namespace).Patch(h.Context(), h.manifest.Name, types.StrategicMergePatchType, []byte(patch),
		metav1.PatchOptions{FieldManager: "kubectl-rollout"})
	return err
}
