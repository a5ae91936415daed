package golden

import (
	"encoding/json"
	"fmt"
	"hash/crc32"
	"reflect"
	"slices"
	"strings"
	"time"
)

const module = "github.com/serin-rollouts/serin/"

// filled returns a value of which no field is zero, so that none is omitted from its JSON.
// Each field's value follows from its name alone, so a new field changes no other.
func filled(of reflect.Type) reflect.Value {
	value := reflect.New(of).Elem()
	fill(value, "value", nil)
	return value
}

// fill is given the structs that it is within, so that it ends on a type that contains itself.
func fill(value reflect.Value, name string, within []reflect.Type) {
	number := 2 + int64(crc32.ChecksumIEEE([]byte(name))%97)
	switch of := value.Type(); {
	case of == reflect.TypeFor[time.Time]():
		value.Set(reflect.ValueOf(time.Date(2026, time.January, 2, 3, 4, int(number), 500, time.UTC)))
	case of == reflect.TypeFor[json.RawMessage]():
		value.SetBytes(fmt.Appendf(nil, `{"raw":%q}`, name))
	case value.CanInt():
		value.SetInt(number)
	case value.CanUint():
		value.SetUint(uint64(number))
	case value.CanFloat():
		value.SetFloat(float64(number) + 0.5)
	default:
		fillByKind(value, name, within)
	}
}

func fillByKind(value reflect.Value, name string, within []reflect.Type) {
	switch of := value.Type(); of.Kind() {
	case reflect.Bool:
		value.SetBool(true)
	case reflect.String:
		value.SetString(name)
	case reflect.Pointer:
		value.Set(reflect.New(of.Elem()))
		fill(value.Elem(), name, within)
	case reflect.Slice:
		value.Set(reflect.MakeSlice(of, 1, 1))
		fill(value.Index(0), name, within)
	case reflect.Array:
		for i := range value.Len() {
			fill(value.Index(i), fmt.Sprint(name, i), within)
		}
	case reflect.Map:
		key, element := reflect.New(of.Key()).Elem(), reflect.New(of.Elem()).Elem()
		fill(key, "key", within)
		fill(element, name, within)
		value.Set(reflect.MakeMap(of))
		value.SetMapIndex(key, element)
	case reflect.Struct:
		if !slices.Contains(within, of) {
			fillStruct(value, name, append(within, of))
		}
	default:
		panic(fmt.Sprintf("%s is a %s, which has no shape that could be saved", name, of))
	}
}

func fillStruct(value reflect.Value, name string, within []reflect.Type) {
	of := value.Type()
	if foreign := of.PkgPath() != "" && !strings.HasPrefix(of.PkgPath(), module); foreign {
		mark(value, name)
		return
	}
	for field := range of.Fields() {
		if (field.IsExported() || field.Anonymous) && field.Tag.Get("json") != "-" {
			fill(value.FieldByIndex(field.Index), field.Name, within)
		}
	}
}

// mark sets one field of a Kubernetes type. That shows whether the object is kept, and its keys are Kubernetes's own promise.
func mark(value reflect.Value, name string) {
	for _, known := range []string{"Name", "Manager", "Type", "Time"} {
		if field := value.FieldByName(known); field.IsValid() {
			fill(field, name, nil)
			return
		}
	}
}
