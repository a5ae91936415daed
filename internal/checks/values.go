package checks

import (
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/prometheus/common/model"
	corev1 "k8s.io/api/core/v1"

	"github.com/serin-rollouts/serin/internal/words"
	"github.com/serin-rollouts/serin/spec"
)

// ofPods keeps the series of these pods. With no label it keeps all.
func ofPods(series model.Vector, label string, pods []*corev1.Pod) model.Vector {
	return slices.DeleteFunc(series, func(s *model.Sample) bool {
		return label != "" &&
			!slices.ContainsFunc(pods, func(pod *corev1.Pod) bool { return string(s.Metric[model.LabelName(label)]) == pod.Name })
	})
}

// podWithoutSeries names the first of the pods that no series has in the label. It is empty with no label.
func podWithoutSeries(series model.Vector, label string, pods []*corev1.Pod) string {
	for _, pod := range pods {
		isOfPod := func(s *model.Sample) bool { return string(s.Metric[model.LabelName(label)]) == pod.Name }
		if label != "" && !slices.ContainsFunc(series, isOfPod) {
			return pod.Name
		}
	}
	return ""
}

// badShares turns counts into one series for each pod, or one in all: the percentage that has a bad value.
func badShares(check spec.PromQLCheck, series model.Vector) (shares model.Vector) {
	values, all, bad := check.Values, map[model.LabelValue]float64{}, map[model.LabelValue]float64{}
	for _, s := range series {
		count, pod, value := float64(s.Value), s.Metric[model.LabelName(check.PodLabel)], string(s.Metric[model.LabelName(values.Label)])
		if math.IsNaN(count) {
			continue
		}
		if all[pod] += count; len(values.Good) > 0 && !slices.Contains(values.Good, value) ||
			len(values.Good) == 0 && slices.Contains(values.Bad, value) {
			bad[pod] += count
		}
	}
	for _, pod := range slices.Sorted(maps.Keys(all)) {
		shares = append(
			shares,
			&model.Sample{Metric: model.Metric{model.LabelName(check.PodLabel): pod}, Value: model.SampleValue(100 * bad[pod] / all[pod])},
		)
	}
	return shares
}

func describeBadShare(check spec.PromQLCheck, percent float64) string {
	return fmt.Sprintf("%s with a bad %s", words.Percent(percent/100), check.Values.Label)
}
