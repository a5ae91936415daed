// Package ownership hands the fields that Serin wrote back to their managers.
//
// A write makes its author the manager of each field that it changes, so the
// team's next server-side apply would meet a conflict. Writing under the owner's
// name does not help, as an update and an apply are separate entries. So Serin
// writes as itself, and then edits managedFields, which restarts no pod.
package ownership

import (
	"bytes"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
)

// The field managers of Serin's writes.
const (
	Manager = "serin"
	// ScalingManager keeps what `serin scale` and `serin hpa` write. Were a count handed to a team
	// whose manifest has none, their next apply would remove it, and so reset it to 1.
	ScalingManager = "serin-scaling"
)

// Owners are managedFields entries, cut down to one part of an object.
type Owners []metav1.ManagedFieldsEntry

// Of returns who manages what below the path, such as "spec", "template".
func Of(entries []metav1.ManagedFieldsEntry, path ...string) (Owners, error) {
	var owners Owners
	for _, entry := range entries {
		fields, err := decode(entry)
		if err != nil {
			return nil, err
		}
		below := fieldpath.NewSet()
		fields.Iterate(func(field fieldpath.Path) {
			if hasPrefix(field, path) {
				below.Insert(field.Copy())
			}
		})
		if below.Empty() || entry.Manager == Manager {
			continue
		}
		owner, err := withFields(entry, below)
		if err != nil {
			return nil, err
		}
		owners = append(owners, owner)
	}
	return owners, nil
}

// HandBack returns entries without Serin's, and whether there was one. Each of
// its fields goes to all who had it. A new field goes to whoever had the most,
// so that their next apply decides whether it stays.
func (o Owners) HandBack(entries []metav1.ManagedFieldsEntry) ([]metav1.ManagedFieldsEntry, bool, error) {
	ours := fieldpath.NewSet()
	var others []metav1.ManagedFieldsEntry
	for _, entry := range entries {
		if entry.Manager != Manager {
			others = append(others, entry)
			continue
		}
		fields, err := decode(entry)
		if err != nil {
			return nil, false, err
		}
		ours = ours.Union(fields)
	}
	if len(others) == len(entries) {
		return entries, false, nil
	}
	shares, err := o.divide(ours)
	if err != nil {
		return nil, false, err
	}
	for i, share := range shares {
		others, err = addFields(others, o[i], share)
		if err != nil {
			return nil, false, err
		}
	}
	return others, true, nil
}

// divide returns each owner's share of the fields.
func (o Owners) divide(fields *fieldpath.Set) ([]*fieldpath.Set, error) {
	shares := make([]*fieldpath.Set, len(o))
	unclaimed, main, most := fields, 0, 0
	for i, owner := range o {
		had, err := decode(owner)
		if err != nil {
			return nil, err
		}
		shares[i], unclaimed = fields.Intersection(had), unclaimed.Difference(had)
		if had.Size() > most {
			main, most = i, had.Size()
		}
	}
	if len(o) > 0 {
		shares[main] = shares[main].Union(unclaimed)
	}
	return shares, nil
}

func addFields(entries []metav1.ManagedFieldsEntry, owner metav1.ManagedFieldsEntry,
	share *fieldpath.Set) ([]metav1.ManagedFieldsEntry, error) {
	if share.Empty() {
		return entries, nil
	}
	at := slices.IndexFunc(entries, func(entry metav1.ManagedFieldsEntry) bool {
		return entry.Manager == owner.Manager && entry.Operation == owner.Operation && entry.Subresource == owner.Subresource &&
			(entry.APIVersion == owner.APIVersion || entry.Operation == metav1.ManagedFieldsOperationApply)
	})
	if at < 0 { // the server drops an entry that has lost its last field
		owner.FieldsV1 = nil
		entries, at = append(entries, owner), len(entries)
	}
	has, err := decode(entries[at])
	if err != nil {
		return nil, err
	}
	entries[at], err = withFields(entries[at], has.Union(share))
	return entries, err
}

func hasPrefix(field fieldpath.Path, names []string) bool {
	isNamed := func(element fieldpath.PathElement, name string) bool { return ptr.Equal(element.FieldName, &name) }
	return len(field) >= len(names) && slices.EqualFunc(field[:len(names)], names, isNamed)
}

func decode(entry metav1.ManagedFieldsEntry) (*fieldpath.Set, error) {
	fields := fieldpath.NewSet()
	if entry.FieldsV1 == nil {
		return fields, nil
	}
	if err := fields.FromJSON(bytes.NewReader(entry.FieldsV1.GetRawBytes())); err != nil {
		return nil, fmt.Errorf("read the fields of manager %s: %w", entry.Manager, err)
	}
	return fields, nil
}

func withFields(entry metav1.ManagedFieldsEntry, fields *fieldpath.Set) (metav1.ManagedFieldsEntry, error) {
	data, err := fields.ToJSON()
	if err != nil {
		return entry, fmt.Errorf("write the fields of manager %s: %w", entry.Manager, err)
	}
	entry.FieldsV1 = metav1.NewFieldsV1(string(data))
	return entry, nil
}

// LatestOther names who, apart from Serin, last wrote something below the path.
func LatestOther(entries []metav1.ManagedFieldsEntry, path ...string) string {
	owners, err := Of(entries, path...)
	owners = slices.DeleteFunc(owners, func(entry metav1.ManagedFieldsEntry) bool { return entry.Subresource == "status" })
	if err != nil || len(owners) == 0 {
		return "(unknown)"
	}
	return slices.MaxFunc(owners, func(a, b metav1.ManagedFieldsEntry) int {
		return ptr.Deref(a.Time, metav1.Time{}).Compare(ptr.Deref(b.Time, metav1.Time{}).Time)
	}).Manager
}
