package canary

import (
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/serin-rollouts/serin/internal/health"
	"github.com/serin-rollouts/serin/internal/protocol"
	"github.com/serin-rollouts/serin/internal/route"
	"github.com/serin-rollouts/serin/internal/template"
	"github.com/serin-rollouts/serin/internal/words"
	"github.com/serin-rollouts/serin/spec"
)

// ClusterState is what the plan reads from stable's namespace.
type ClusterState struct {
	Stable *appsv1.Deployment
	// Pod is one of stable's pods, if it has any. It shows what admission adds to the template.
	Pod      *corev1.Pod
	Services []corev1.Service
	HPAs     []autoscalingv2.HorizontalPodAutoscaler
	// Deployments are needed only with a route, or when some HPA has another target than stable.
	Deployments []appsv1.Deployment
	Budgets     []policyv1.PodDisruptionBudget
	Quotas      []corev1.ResourceQuota
	Claims      []corev1.PersistentVolumeClaim
	Policies    []networkingv1.NetworkPolicy
	// PoliciesHidden is set when the caller may not list NetworkPolicies.
	PoliciesHidden bool
	// OtherPolicies are those of other kinds and other namespaces. They are read only if the canary's labels or Services may differ.
	OtherPolicies  []*Policy
	UnreadPolicies []UnreadPolicies
	VPAs           []*VPA
	// Neighbours are read for pods traffic, and Monitors with a Prometheus.
	Neighbours Neighbours
	Monitors   Monitors
	// Serving are some of stable's ready pods.
	Serving []*corev1.Pod
	// Configs are those that the release adds or changes.
	// Users are read only if there are any, and UsersHidden has the kinds that could not be.
	Configs     []LiveConfig
	Users       []User
	UsersHidden []string
	// Secrets has the live one for each that the request changes, in the same order.
	Secrets []*corev1.ConfigMap
	// Restored are the Secrets and ConfigMaps that an undo gives their earlier content.
	Restored []*corev1.ConfigMap
	// ServiceNames has those of the canary's Services that the request names.
	ServiceNames map[string]string
	// Mirroring says for each route whether its gateways can mirror requests. It has no entry where that is not known.
	Mirroring map[route.Ref]bool
	// These are read for route traffic only.
	route.Found
	Grants []gatewayv1.ReferenceGrant
	// ScaledObject owns stable's HPA. It is nil if there is none, or it could not be read.
	ScaledObject *ScaledObject
}

// Plan is everything that a rollout will do.
type Plan struct {
	Stable Stable `json:"stable"`
	Sizing Sizing `json:"sizing"`

	// Canary is nil for an undo.
	Canary  *appsv1.Deployment                     `json:"canary,omitempty"`
	HPA     *autoscalingv2.HorizontalPodAutoscaler `json:"hpa,omitempty"`
	Configs []Config                               `json:"configs,omitempty"`
	Routes  []Routed                               `json:"routes,omitempty"`
	// WholePercents is set if one of the routes cannot give a share below 1 %.
	WholePercents bool `json:"wholePercents,omitempty"`
	// Objects are created before the canary's pods.
	Objects []Object `json:"objects,omitempty"`
	// A plan that was stored by format 1 has these three in place of Objects.
	Services []corev1.Service             `json:"services,omitempty"`
	Policies []networkingv1.NetworkPolicy `json:"policies,omitempty"`
	Grants   []*gatewayv1.ReferenceGrant  `json:"grants,omitempty"`
	// Unscraped is set if the monitors by which Prometheus finds stable do not select the canary.
	Unscraped bool `json:"unscraped,omitempty"`
	// Hooks run before the canary is created.
	Hooks []protocol.Hook `json:"hooks,omitempty"`
	// Jobs are those of the job checks, in order.
	Jobs []batchv1.Job `json:"jobs,omitempty"`
	// SameChecksums are saved for an undo, if the release is promoted.
	SameChecksums []SameChecksum `json:"sameChecksums,omitempty"`
	// HoldsMinReplicas is set when stable's HPA would shrink it as the canary takes load.
	HoldsMinReplicas bool `json:"holdFloor,omitempty"`

	Steps    []spec.StepStatus `json:"steps,omitempty"`
	Notes    []string          `json:"notes,omitempty"`
	Warnings []string          `json:"warnings,omitempty"`
	Problems []string          `json:"problems,omitempty"`
}

// Stable is the user's Deployment as it was planned.
type Stable struct {
	UID       types.UID     `json:"uid"`
	Selector  string        `json:"selector"`
	Templates template.Pair `json:"templates"`
	Replicas  int32         `json:"replicas"`
	Ready     int32         `json:"ready"`
	HPA       string        `json:"hpa,omitempty"`
	// Recreates is set when its strategy may stop every pod before a new one is ready: Recreate, or a maxUnavailable that covers them all.
	Recreates bool `json:"recreates,omitempty"`
	// Restarts is set when only configuration changes, and the new template is the old one with a stamp.
	Restarts bool `json:"restarts,omitempty"`
	// Services are those through which requests come, if the canary gets any.
	Services []string `json:"services,omitempty"`
	// Exclusive is set when a new pod cannot share a node with one of the canary's.
	Exclusive    bool                `json:"exclusive,omitempty"`
	ExitsAtStart health.ExitsAtStart `json:"exitsAtStart,omitempty"`
	// Held is the digest of the Deployment's own template, if a pause of Serin's holds it. The old template is then its ReplicaSet's.
	Held string `json:"held,omitempty"`
}

// StableOf has what any Deployment tells by itself.
func StableOf(deployment *appsv1.Deployment, templates template.Pair) Stable {
	return Stable{
		UID: deployment.UID, Selector: metav1.FormatLabelSelector(deployment.Spec.Selector), Templates: templates,
		Replicas: health.Desired(deployment), Ready: deployment.Status.ReadyReplicas,
	}
}

// planner is the draft of a plan. Each step of NewPlan is a function that reads it, and adds objects, notes or problems.
type planner struct {
	ClusterState
	plan     Plan
	target   Target
	request  protocol.Request
	selector labels.Selector
	// stableHPA is nil when stable has none.
	stableHPA *autoscalingv2.HorizontalPodAutoscaler
	// newLabels are those of the promoted pods, podLabels those of the canary's.
	newLabels, podLabels labels.Set
	// sharedHPA is one whose selector matches the canary's pods too.
	sharedHPA *autoscalingv2.HorizontalPodAutoscaler
	// These become the plan's Objects.
	ownServices  []corev1.Service
	ownPolicies  []networkingv1.NetworkPolicy
	ownGrants    []gatewayv1.ReferenceGrant
	ownIngresses []networkingv1.Ingress
	// copies are those of Istio's objects, for the originals in copied.
	copies, copied []*Policy
}

// NewPlan plans the release of a template. The request must be valid and have its defaults.
func NewPlan(target Target, request protocol.Request, around ClusterState, tested corev1.PodTemplateSpec) Plan {
	stable := around.Stable
	p := &planner{ClusterState: around, target: target, request: request, selector: selectorOf(stable.Spec.Selector), newLabels: tested.Labels}
	p.plan.Stable = Stable{
		UID:       stable.UID,
		Selector:  p.selector.String(),
		Templates: template.Pair{Old: stable.Spec.Template, New: tested},
		Replicas:  health.Desired(stable),
		Ready:     stable.Status.ReadyReplicas,
		Recreates: stopsAllPods(stable),
	}
	checkTarget(p)
	allowExitsAtStart(p)
	checkOtherWriters(p)
	checkSelectors(p)
	checkPorts(p)
	if request.Undo {
		for _, live := range p.Restored {
			checkReloader(p, live)
			checkConfigUsers(p, kindOf(live), live.Name)
		}
		return p.plan
	}
	checkStableHealth(p)
	checkStrategy(p)
	checkSideBySide(p)

	findStableHPA(p)
	chooseLabels(p)
	chooseAutoscaling(p)
	countNeighbours(p)
	sizeSteps(p)
	deriveDeployment(p)
	deriveConfigs(p)
	deriveSecrets(p)
	checkNewObjects(p)
	deriveHooks(p)
	findSameChecksums(p)
	deriveServices(p)
	derivePolicies(p)
	deriveRoutes(p)
	deriveJobs(p)
	collectObjects(p)

	checkMonitors(p)
	checkExclusive(p)
	checkRunaway(p)
	checkRouteCapacity(p)
	checkOtherPolicies(p)
	checkSubsetLabels(p)
	checkVPAs(p)
	checkServices(p)
	checkBudgets(p)
	checkQuotas(p)
	return p.plan
}

func sizeSteps(p *planner) {
	stable, sizing := p.plan.Stable.Replicas, p.plan.Sizing
	warned := false
	for i, step := range p.request.Steps {
		pods := sizing.At(step.Weight, stable).Min
		share := sizing.Share(pods, stable)
		if sizing.Traffic.Routed() {
			share = float64(step.Weight)
		}
		p.plan.Steps = append(p.plan.Steps, spec.StepStatus{
			Weight: step.Weight, Header: step.Header.Name, Share: share, CanaryPods: pods, StablePods: stable,
			Hold: ptr.Deref(step.Hold, 0), Approval: step.Approval != nil, State: spec.StepPending,
		})
		farOff := share > 2*float64(step.Weight) || share < float64(step.Weight)/2
		sizedOnPurpose := sizing.Fixed > 0 || pods == sizing.Min
		if farOff && !warned && !sizedOnPurpose && sizing.Traffic == spec.TrafficPods && stable > 0 {
			p.warn("step %d asks for %d %% and gets %g %%: the share is a ratio of pods, %d canary to %d stable; --route gives exact shares",
				i+1, step.Weight, share, pods, stable)
			warned = true
		}
	}
	for i := 1; i < len(p.plan.Steps) && sizing.Traffic == spec.TrafficPods && sizing.Fixed == 0; i++ {
		if before, step := p.plan.Steps[i-1], p.plan.Steps[i]; before.Weight != step.Weight && before.Share == step.Share {
			p.note("With %s in stable, the steps of %d %% and %d %% are both really %g %%: --route gives exact shares",
				words.Count(stable, "pod"), before.Weight, step.Weight, step.Share)
			break
		}
	}
}

func (p *planner) note(format string, args ...any) {
	p.plan.Notes = append(p.plan.Notes, fmt.Sprintf(format, args...))
}

func (p *planner) warn(format string, args ...any) {
	p.plan.Warnings = append(p.plan.Warnings, fmt.Sprintf(format, args...))
}

func (p *planner) refuse(format string, args ...any) {
	p.plan.Problems = append(p.plan.Problems, fmt.Sprintf(format, args...))
}

// refuseUnlessForced is for a risk that the user may choose to take.
func (p *planner) refuseUnlessForced(risk, fix string) {
	if p.request.Force {
		p.warn("%s", risk)
		return
	}
	p.refuse("%s: %s, or accept this with --force", risk, fix)
}
