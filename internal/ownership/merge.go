package ownership

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"sync"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/managedfields"
	"k8s.io/client-go/applyconfigurations"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
	"sigs.k8s.io/structured-merge-diff/v6/typed"
)

var types = sync.OnceValue(func() managedfields.TypeConverter { return applyconfigurations.NewTypeConverter(scheme.Scheme) })

// Main is the owner with the most fields, which is assumed to be the team's deploy tool. On a tie, Apply wins over Update.
// It is nil if there is no owner.
func (o Owners) Main() *metav1.ManagedFieldsEntry {
	if len(o) == 0 {
		return nil
	}
	size := func(entry metav1.ManagedFieldsEntry) int {
		fields, err := decode(entry)
		if err != nil {
			return 0
		}
		return fields.Size()
	}
	return new(slices.MaxFunc(o, func(a, b metav1.ManagedFieldsEntry) int {
		return cmp.Or(size(a)-size(b), strings.Compare(string(b.Operation), string(a.Operation)))
	}))
}

// KeepOthers adds to a manifest's template what other managers than the team's tool have put into the live one,
// such as the stamp of a restart. Applying the manifest would keep those too.
func KeepOthers(live *appsv1.Deployment, written corev1.PodTemplateSpec) (corev1.PodTemplateSpec, error) {
	owners, err := Of(live.ManagedFields, "spec", "template")
	if err != nil || len(owners) < 2 {
		return written, err
	}
	theirs, err := owners.fieldsOfOthers()
	if err != nil {
		return written, err
	}
	asTyped := func(template corev1.PodTemplateSpec) (*typed.TypedValue, error) {
		kind := metav1.TypeMeta{APIVersion: "apps/v1", Kind: "Deployment"}
		return types().ObjectToTyped(&appsv1.Deployment{TypeMeta: kind, Spec: appsv1.DeploymentSpec{Template: template}})
	}
	have, haveErr := asTyped(live.Spec.Template)
	wanted, wantedErr := asTyped(written)
	if repeatsAKey := haveErr != nil || wantedErr != nil; repeatsAKey { // such a list cannot be merged, so the manifest stands as it is
		return written, nil
	}
	mentioned, err := wanted.ToFieldSet()
	if err != nil {
		return written, err
	}
	kept := withoutOrphans(theirs.Leaves().Difference(mentioned), mentioned, theirs)
	if kept.Empty() {
		return written, nil
	}
	merged, err := wanted.Merge(have.ExtractItems(kept, typed.WithAppendKeyFields()))
	var result appsv1.Deployment
	if err == nil {
		err = runtime.DefaultUnstructuredConverter.FromUnstructured(merged.AsValue().Unstructured().(map[string]any), &result)
	}
	if err != nil {
		return written, fmt.Errorf("merge the manifest with the fields of other managers: %w", err)
	}
	return result.Spec.Template, nil
}

// fieldsOfOthers has the fields that only others manage. A manifest's tool counts as the team's even if it has few.
func (o Owners) fieldsOfOthers() (*fieldpath.Set, error) {
	teams, others := fieldpath.NewSet(), fieldpath.NewSet()
	for _, owner := range o {
		fields, err := decode(owner)
		if err != nil {
			return nil, err
		}
		if slices.Contains([]string{o.Main().Manager, "helm", "kubectl", "kubectl-client-side-apply"}, owner.Manager) {
			teams = teams.Union(fields)
		} else {
			others = others.Union(fields)
		}
	}
	return others.Difference(teams), nil
}

// OthersKeys lists those of a ConfigMap's keys that someone else than the team's tool has added, such as an injected certificate.
func OthersKeys(live *corev1.ConfigMap) (keys []string, _ error) {
	owners, err := Of(live.ManagedFields)
	if err != nil {
		return nil, err
	}
	theirs, err := owners.fieldsOfOthers()
	if err != nil {
		return nil, err
	}
	theirs.Iterate(func(field fieldpath.Path) {
		if len(field) == 2 && (hasPrefix(field, []string{"data"}) || hasPrefix(field, []string{"binaryData"})) {
			keys = append(keys, *field[1].FieldName)
		}
	})
	return keys, nil
}

// withoutOrphans keeps only whole additions: a list item that the manifest lacks and another manager made, or an
// entry of a map. A field inside something that the manifest has replaced or dropped would make it invalid.
func withoutOrphans(fields, mentioned, theirs *fieldpath.Set) *fieldpath.Set {
	kept := fieldpath.NewSet()
	fields.Iterate(func(field fieldpath.Path) {
		for i, element := range field {
			if item := field[:i+1]; element.Key != nil && !mentioned.Has(item) {
				if theirs.Has(item) {
					kept.Insert(field.Copy())
				}
				return
			}
		}
		parent := field[len(field)-2].FieldName
		if parent != nil && slices.Contains([]string{"annotations", "labels", "nodeSelector", "requests", "limits"}, *parent) {
			kept.Insert(field.Copy())
		}
	})
	return kept
}

// Restarter is the entry that `kubectl rollout restart` would leave. Given to the team's tool, the
// annotation would be removed by its next apply, which would restart every pod.
func Restarter(annotation string) metav1.ManagedFieldsEntry {
	return metav1.ManagedFieldsEntry{
		Manager: "kubectl-rollout", Operation: metav1.ManagedFieldsOperationUpdate,
		APIVersion: "apps/v1", FieldsType: "FieldsV1", Time: new(metav1.Now()),
		FieldsV1: metav1.NewFieldsV1(fmt.Sprintf(`{"f:spec":{"f:template":{"f:metadata":{"f:annotations":{".":{},"f:%s":{}}}}}}`, annotation)),
	}
}
