package canary

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"github.com/serin-rollouts/serin/internal/protocol"
	"github.com/serin-rollouts/serin/internal/template"
	"github.com/serin-rollouts/serin/spec"
)

// jobLabel is on a smoke test's pods. They carry no other label of the rollout, or they would count as the canary's.
const jobLabel = "serin.dev/check"

// callsCanary reports whether some check needs an address for the canary alone.
func callsCanary(request protocol.Request) bool {
	return slices.ContainsFunc(request.Checks, func(check spec.Check) bool {
		return check.Job != nil || check.HTTP != nil && strings.Contains(check.HTTP.URL, ".CanaryHost")
	})
}

// CanaryHost is the name of the canary's own Service inside the cluster. It is empty if there is none.
func (p Plan) CanaryHost() string {
	for _, object := range p.Objects {
		if object.Kind == ServiceKind.Name {
			return host(object.Name, p.Canary.Namespace)
		}
	}
	return ""
}

func host(service, namespace string) string {
	return service + "." + namespace + ".svc"
}

func deriveJobs(p *planner) {
	if !callsCanary(p.request) {
		return
	}
	if len(p.ownServices) == 0 || len(p.ownServices[0].Spec.Ports) == 0 {
		p.refuse("a check calls the canary, and no Service with a port selects the pods of %s: add one, or use an http check with a path",
			p.Stable.Name)
		return
	}
	canaryHost := host(p.ownServices[0].Name, p.target.Namespace)
	address := []corev1.EnvVar{
		{Name: "SERIN_CANARY_HOST", Value: canaryHost},
		{Name: "SERIN_CANARY_URL", Value: fmt.Sprintf("http://%s:%d", canaryHost, p.ownServices[0].Spec.Ports[0].Port)},
	}
	for _, check := range p.request.Checks {
		if check.Job == nil {
			continue
		}
		pod := check.Job.Pod.DeepCopy()
		if pod == nil {
			pod = defaultJobPod(p, *check.Job)
		}
		pod.RestartPolicy = corev1.RestartPolicyNever
		for _, config := range p.plan.Configs { // a test may need the password that the canary expects
			template.Rename(pod, config.KindName(), config.Name, config.Copy)
		}
		for _, container := range template.Containers(pod) {
			container.Env = slices.Concat(address, container.Env)
		}
		job := batchv1.Job{ObjectMeta: p.target.Metadata(p.target.JobName(check.Name), p.Stable.Labels)}
		job.Spec.BackoffLimit, job.Spec.Template.Spec = new(int32(0)), *pod
		job.Spec.Template.Labels = map[string]string{jobLabel: job.Name}
		// An evicted test is run again, and does not count as failed.
		job.Spec.PodFailurePolicy = &batchv1.PodFailurePolicy{Rules: []batchv1.PodFailurePolicyRule{{
			Action:          batchv1.PodFailurePolicyActionIgnore,
			OnPodConditions: []batchv1.PodFailurePolicyOnPodConditionsPattern{{Type: corev1.DisruptionTarget, Status: corev1.ConditionTrue}},
		}}}
		p.plan.Jobs = append(p.plan.Jobs, job)
	}
	letJobsThrough(p)
}

// defaultJobPod meets the restricted Pod Security Standard. It has stable's user if that names one, as some clusters allow only a range.
func defaultJobPod(p *planner, check spec.JobCheck) *corev1.PodSpec {
	const nobody = 65534
	user := int64(nobody)
	if p.Pod != nil {
		ofPod := ptr.Deref(p.Pod.Spec.SecurityContext, corev1.PodSecurityContext{}).RunAsUser
		ofContainer := ptr.Deref(p.Pod.Spec.Containers[0].SecurityContext, corev1.SecurityContext{}).RunAsUser
		user = cmp.Or(ptr.Deref(ofContainer, 0), ptr.Deref(ofPod, 0), user)
	}
	return &corev1.PodSpec{
		Containers: []corev1.Container{{Name: "test", Image: check.Image, Command: check.Command, SecurityContext: &corev1.SecurityContext{
			RunAsNonRoot: new(true), RunAsUser: &user, AllowPrivilegeEscalation: new(false),
			Capabilities:   &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
			SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
		}}},
		ImagePullSecrets: p.plan.Stable.Templates.New.Spec.ImagePullSecrets, AutomountServiceAccountToken: new(false),
	}
}

// letJobsThrough adds a NetworkPolicy only for pods that some policy already isolates. For others it would begin to block traffic.
func letJobsThrough(p *planner) {
	var names []string
	isolatesJob := false
	for _, job := range p.plan.Jobs {
		names, isolatesJob = append(names, job.Name), isolatesJob || isolated(p, job.Spec.Template.Labels, networkingv1.PolicyTypeEgress)
	}
	if len(names) == 0 {
		return
	}
	canary := metav1.LabelSelector{MatchLabels: p.target.Labels()}
	jobs := metav1.LabelSelector{
		MatchExpressions: []metav1.LabelSelectorRequirement{{Key: jobLabel, Operator: metav1.LabelSelectorOpIn, Values: names}},
	}
	add := func(suffix string, policy networkingv1.NetworkPolicySpec) {
		metadata := p.target.Metadata(derive(p.Stable.Name+suffix, p.target.ID), p.Stable.Labels)
		p.ownPolicies = append(p.ownPolicies, networkingv1.NetworkPolicy{ObjectMeta: metadata, Spec: policy})
		p.note("NetworkPolicy %s lets the checks' Jobs reach the canary", metadata.Name)
	}
	if isolated(p, p.podLabels, networkingv1.PolicyTypeIngress) {
		add("-from-checks", networkingv1.NetworkPolicySpec{
			PodSelector: canary, PolicyTypes: []networkingv1.PolicyType{networkingv1.PolicyTypeIngress},
			Ingress: []networkingv1.NetworkPolicyIngressRule{{From: []networkingv1.NetworkPolicyPeer{{PodSelector: &jobs}}}},
		})
	}
	if isolatesJob {
		dns := new(intstr.FromInt32(53))
		add("-checks", networkingv1.NetworkPolicySpec{
			PodSelector: jobs, PolicyTypes: []networkingv1.PolicyType{networkingv1.PolicyTypeEgress},
			Egress: []networkingv1.NetworkPolicyEgressRule{
				{To: []networkingv1.NetworkPolicyPeer{{PodSelector: &canary}}},
				{Ports: []networkingv1.NetworkPolicyPort{{Protocol: new(corev1.ProtocolUDP), Port: dns},
					{Protocol: new(corev1.ProtocolTCP), Port: dns}}},
			},
		})
	}
}

// isolated counts the policies that are copied for the canary too.
func isolated(p *planner, pod labels.Set, direction networkingv1.PolicyType) bool {
	return slices.ContainsFunc(slices.Concat(p.Policies, p.ownPolicies), func(policy networkingv1.NetworkPolicy) bool {
		return slices.Contains(policy.Spec.PolicyTypes, direction) && selectorOf(&policy.Spec.PodSelector).Matches(pod)
	})
}
