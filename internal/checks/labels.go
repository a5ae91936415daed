package checks

import (
	"context"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/serin-rollouts/serin/spec"
)

func planLabels(_ context.Context, p *Planner, check *Check) {
	pod := &corev1.Pod{ObjectMeta: p.Canary.Spec.Template.ObjectMeta}
	if matchLabels(*check.Labels, View{Deployment: p.Canary, Canary: []*corev1.Pod{pod}}) != "" {
		p.refuseInvalid("check %s matches the canary as it is made, so it could never pass: "+
			"select a label that is added when something is wrong", check.Name)
	}
}

func labelsCanScale(check spec.Check) bool { return check.Labels.Pods != "" }

func judgeLabels(view View, r result) {
	if found := matchLabels(*r.check.Labels, view); found != "" {
		r.fail(found)
	} else {
		r.pass("no such label")
	}
}

// matchLabels says what the check's selectors match, if anything.
func matchLabels(check spec.LabelsCheck, view View) string {
	matches := func(selector string, object metav1.Object) bool {
		parsed, err := labels.Parse(selector)
		return strings.TrimSpace(selector) != "" && err == nil && parsed.Matches(labels.Set(object.GetLabels()))
	}
	if view.Deployment != nil && matches(check.Deployment, view.Deployment) {
		return fmt.Sprintf("Deployment %s is labelled %s", view.Deployment.Name, check.Deployment)
	}
	for _, pod := range view.Canary {
		if matches(check.Pods, pod) {
			return fmt.Sprintf("pod %s is labelled %s", pod.Name, check.Pods)
		}
	}
	return ""
}
