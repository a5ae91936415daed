package notify

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/serin-rollouts/serin/internal/ownership"
	"github.com/serin-rollouts/serin/internal/words"
	"github.com/serin-rollouts/serin/spec"
)

// An Event's name and these annotations are a stored format, since commands on other machines read them.
const causeKey, changeKey = "serin.dev/cause", "serin.dev/change"

const maxTextLength = 1000

var finalOutcomes = []spec.Outcome{spec.Promoted, spec.Verified, spec.Failed, spec.Inconclusive, spec.Aborted, spec.NeedsAttention}

// Event is the notice as `kubectl describe` shows it on the Deployment. Its name keeps a retry from posting it twice.
func Event(notice spec.Notice, deployment types.UID) *corev1.Event {
	event := &corev1.Event{
		ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprintf("%s.%s.%x", notice.ID, notice.Occasion, notice.Time.UnixMilli())},
		InvolvedObject: corev1.ObjectReference{
			APIVersion: "apps/v1", Kind: "Deployment", Namespace: notice.Namespace, Name: notice.Deployment, UID: deployment,
		},
		Type: corev1.EventTypeNormal, Reason: "CanaryStarted", Message: words.Line(notice.Text, maxTextLength),
		Source:         corev1.EventSource{Component: ownership.Manager},
		FirstTimestamp: metav1.NewTime(notice.Time), LastTimestamp: metav1.NewTime(notice.Time), Count: 1,
	}
	switch notice.Occasion {
	case spec.OnApproval:
		event.Reason = "CanaryAwaitsApproval"
	case spec.OnBake:
		event.Reason, event.Annotations = "CanaryBaking", map[string]string{changeKey: notice.Change}
	case spec.OnVerdict:
		event.Reason, event.Annotations = eventReason(notice.Outcome), map[string]string{causeKey: string(notice.Cause), changeKey: notice.Change}
		if notice.Outcome.ExitCode() != 0 {
			event.Type = corev1.EventTypeWarning
		}
	case spec.OnStart:
	}
	return event
}

func eventReason(outcome spec.Outcome) string {
	reason := "Canary"
	for word := range strings.SplitSeq(string(cmp.Or(outcome, "error")), "-") {
		reason += strings.ToUpper(word[:1]) + word[1:]
	}
	return reason
}

// FromEvent reads back what Event wrote. Anyone may have written it, so its text is made safe to print.
func FromEvent(event *corev1.Event) (_ spec.Notice, isNotice bool) {
	parts := strings.Split(event.Name, ".")
	if len(parts) != 3 {
		return spec.Notice{}, false
	}
	line := func(text string) string { return words.Line(text, maxTextLength) }
	milliseconds, err := strconv.ParseInt(parts[2], 16, 64)
	notice := spec.Notice{
		ID: line(parts[0]), Occasion: spec.Occasion(parts[1]), Time: time.UnixMilli(milliseconds).UTC(),
		Namespace: event.Namespace, Deployment: line(event.InvolvedObject.Name), Text: line(event.Message),
		Cause: spec.Cause(line(event.Annotations[causeKey])), Change: line(event.Annotations[changeKey]),
	}
	for _, outcome := range finalOutcomes {
		if event.Reason == eventReason(outcome) {
			notice.Outcome = outcome
		}
	}
	return notice, err == nil
}

// ReasonIn is a verdict's text without its opening, which names the rollout and its outcome.
func ReasonIn(notice spec.Notice) string {
	_, reason, _ := strings.Cut(notice.Text, ": ")
	return cmp.Or(reason, notice.Text)
}
