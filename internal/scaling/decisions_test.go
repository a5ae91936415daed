package scaling

import (
	"cmp"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/serin-rollouts/serin/internal/autoscale"
	"github.com/serin-rollouts/serin/internal/fixture"
	"github.com/serin-rollouts/serin/internal/kube"
	"github.com/serin-rollouts/serin/internal/workload"
	"github.com/serin-rollouts/serin/spec"
)

func TestMoveChecksItsPreconditions(t *testing.T) {
	var target kube.Workload
	target.Object = &workload.Object{ObjectMeta: metav1.ObjectMeta{ResourceVersion: "7"}}
	target.Desired = 4
	for _, test := range []struct {
		move     Move
		mismatch string
	}{
		{Move{}, ""},
		{Move{Expect: []int32{2, 4}, ResourceVersion: "7"}, ""},
		{Move{Expect: []int32{2}}, "its size is 4, and not 2"},
		{Move{ResourceVersion: "6"}, "its resource version is 7, and not 6"},
	} {
		assert.Equal(t, test.mismatch, test.move.mismatch(target))
	}
}

func TestWhichHPAIsUpdated(t *testing.T) {
	for name, test := range map[string]struct {
		// existing has the name and the target of each HPA.
		existing               [][2]string
		named, chosen, refusal string
		warns                  bool
	}{
		"none yet":              {existing: [][2]string{{"cart", "cart"}}},
		"the only one":          {existing: [][2]string{{"web", "shop"}}, chosen: "web"},
		"never a second":        {existing: [][2]string{{"web", "shop"}}, named: "new", chosen: "web", warns: true},
		"one of two, by name":   {existing: [][2]string{{"a", "shop"}, {"b", "shop"}}, named: "b", chosen: "b"},
		"one of two, unnamed":   {existing: [][2]string{{"a", "shop"}, {"b", "shop"}}, refusal: "HPAs a and b both scale"},
		"another target's name": {existing: [][2]string{{"web", "cart"}}, named: "web", refusal: "scales something else"},
	} {
		t.Run(name, func(t *testing.T) {
			edit := hpaEdit{ref: workload.Ref{Kind: workload.Deployment, Name: "shop"}, settings: spec.HPASettings{Name: test.named}}
			for _, hpa := range test.existing {
				edit.all = append(edit.all, fixture.Parse[autoscale.HPA](t, fmt.Sprintf(
					`{metadata: {name: %s}, spec: {scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: %s}}}`, hpa[0], hpa[1])))
			}

			chosen, err := edit.choose()

			if test.refusal != "" {
				assert.ErrorContains(t, err, test.refusal)
				return
			}
			require.NoError(t, err)
			assert.Equal(t, test.chosen, cmp.Or(chosen, &autoscale.HPA{}).Name)
			assert.Equal(t, test.warns, len(edit.warnings) > 0)
		})
	}
}
