package health

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
)

// running takes NODE:DIGEST for each pod.
func running(pods string) (all []*corev1.Pod) {
	for pod := range strings.FieldsSeq(pods) {
		node, digest, _ := strings.Cut(pod, ":")
		all = append(all, &corev1.Pod{Spec: corev1.PodSpec{NodeName: node}, Status: corev1.PodStatus{
			Phase: corev1.PodRunning, Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}},
			ContainerStatuses: []corev1.ContainerStatus{{Name: "shop", ImageID: "shop@" + digest}},
		}})
	}
	return all
}

func TestAnotherArchitecturesImageIsNotAMovedTag(t *testing.T) {
	known := map[string]string{"x1": "amd64", "x2": "amd64", "arm": "arm64"}
	for _, c := range []struct {
		promoted      string
		architectures map[string]string
		moved         bool
	}{
		{"x2:tested", known, false},
		{"x2:other", known, true},
		{"x1:tested x2:other", known, true},
		{"x2:tested arm:other", known, false},
		{"arm:other", known, false},
		{"x2:tested arm:other", nil, false},
		{"x2:tested x1:other", nil, true},
		{"x2:other", nil, true},
	} {
		moved := MovedImages([]string{"shop=tested"}, running("x1:tested"), running(c.promoted), c.architectures)
		assert.Equal(t, c.moved, len(moved) > 0, "%s, nodes read: %t", c.promoted, c.architectures != nil)
	}
}
