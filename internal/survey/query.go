package survey

import (
	"context"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/serin-rollouts/serin/internal/autoscale"
	"github.com/serin-rollouts/serin/internal/kube"
	"github.com/serin-rollouts/serin/internal/verdict"
	"github.com/serin-rollouts/serin/spec"
)

// Query chooses HPAs. With no names and no selector it takes all, and with no namespace those of every one.
type Query struct {
	Namespace string
	// Names are each an HPA's, or KIND/NAME for that of a target.
	Names          []string
	Selector       string
	IgnoreNotFound bool
	// OrTarget lets a name that no HPA has stand for a target's. It is for the commands that only read.
	OrTarget bool
}

// Found has the HPAs that a query chose, and all the HPAs that it listed.
type Found struct {
	All    []autoscale.HPA
	Chosen []*autoscale.HPA
}

// Run refuses a name that it does not find.
func (q Query) Run(ctx context.Context, client *kube.Client) (found Found, _ error) {
	selector, err := labels.Parse(q.Selector)
	if err != nil {
		return found, verdict.New(spec.Refused, spec.CauseInvalid, "%q is not a label selector: write it as for kubectl -l", q.Selector)
	}
	list, err := client.AutoscalingV2().HorizontalPodAutoscalers(q.Namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return found, err
	}
	found.All = list.Items
	named, catalog := map[*autoscale.HPA]bool{}, client.Catalog()
	var missing []string
	for _, name := range q.Names {
		matches, err := matcher(catalog, name)
		if err != nil {
			return found, err
		}
		if q.OrTarget && !slices.ContainsFunc(found.All, func(hpa autoscale.HPA) bool { return matches(&hpa) }) {
			matches = func(hpa *autoscale.HPA) bool { return hpa.Spec.ScaleTargetRef.Name == name }
		}
		there := false
		for i := range found.All {
			if hpa := &found.All[i]; matches(hpa) {
				named[hpa], there = true, true
			}
		}
		if !there && !q.IgnoreNotFound {
			missing = append(missing, q.notFound(name, found.All))
		}
	}
	for i := range found.All {
		if hpa := &found.All[i]; (len(q.Names) == 0 || named[hpa]) && selector.Matches(labels.Set(hpa.Labels)) {
			found.Chosen = append(found.Chosen, hpa)
		}
	}
	return found, verdict.Refusal(spec.CauseNotFound, missing...).Err()
}

func matcher(catalog *kube.Catalog, argument string) (func(*autoscale.HPA) bool, error) {
	kind, name, hasKind := strings.Cut(argument, "/")
	if !hasKind {
		name = argument
	}
	word, _, _ := strings.Cut(strings.ToLower(kind), ".")
	if !hasKind || word == "hpa" || strings.TrimSuffix(word, "s") == "horizontalpodautoscaler" {
		return func(hpa *autoscale.HPA) bool { return hpa.Name == name }, nil
	}
	entry, err := catalog.Find("", kind)
	return func(hpa *autoscale.HPA) bool { return autoscale.Scales(hpa, entry.Kind, name) }, err
}

func (q Query) notFound(name string, all []autoscale.HPA) string {
	fix := "`serin hpa get -A` lists those that there are"
	if i := slices.IndexFunc(all, func(hpa autoscale.HPA) bool { return hpa.Spec.ScaleTargetRef.Name == name }); i >= 0 {
		fix = fmt.Sprintf("write %s, or %s", all[i].Name, strings.ToLower(autoscale.TargetOf(&all[i])))
	}
	if q.Namespace == "" {
		return fmt.Sprintf("no namespace has an HPA %s: %s", name, fix)
	}
	return fmt.Sprintf("namespace %s has no HPA %s: %s", q.Namespace, name, fix)
}
