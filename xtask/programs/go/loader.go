// Loads the objects that it is given with cilium/ebpf. It is for guests only.
//
// It prints a line of JSON for each program, which it loads with only what that needs, and one for
// each object as a whole.
package main

import (
	"encoding/json"
	"os"
	"reflect"
	"strings"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/btf"
	"github.com/cilium/ebpf/link"
	"github.com/cilium/ebpf/rlimit"
)

var options = ebpf.CollectionOptions{Cache: btf.NewCache()}

// report prints an outcome. The program is empty for a whole object.
func report(object, program string, loadError, attachError error) {
	row := map[string]any{"object": object, "program": program, "loads": loadError == nil, "works": true}
	for _, err := range []error{attachError, loadError} {
		if err != nil {
			row["works"], row["error"] = false, err.Error()
		}
	}
	json.NewEncoder(os.Stdout).Encode(row)
}

// loadOne asks for one program and every map, as the code that bpf2go generates does for all programs.
func loadOne(spec *ebpf.CollectionSpec, name string) (*ebpf.Program, error) {
	fields := []reflect.StructField{field("Program", name, &ebpf.Program{})}
	for mapName, each := range spec.Maps {
		// These would load the programs in them.
		if each.Type != ebpf.ProgramArray && each.Type != ebpf.StructOpsMap && mapName[0] != '.' {
			fields = append(fields, field("Map"+mapName, mapName, &ebpf.Map{}))
		}
	}
	loaded := reflect.New(reflect.StructOf(fields))
	err := spec.Copy().LoadAndAssign(loaded.Interface(), &options)
	return loaded.Elem().Field(0).Interface().(*ebpf.Program), err
}

func field(name, item string, kind any) reflect.StructField {
	return reflect.StructField{Name: name, Type: reflect.TypeOf(kind), Tag: reflect.StructTag(`ebpf:"` + item + `"`)}
}

// attach tries a kprobe on the function that its section names.
func attach(spec *ebpf.ProgramSpec, program *ebpf.Program) error {
	if !strings.HasPrefix(spec.SectionName, "kprobe/") {
		return nil
	}
	attached, err := link.Kprobe(spec.AttachTo, program, nil)
	if err != nil {
		return err
	}
	return attached.Close()
}

func main() {
	if err := rlimit.RemoveMemlock(); err != nil {
		panic(err)
	}
	for _, path := range os.Args[1:] {
		spec, err := ebpf.LoadCollectionSpec(path)
		if err != nil {
			report(path, "*", err, nil)
			report(path, "", err, nil)
			continue
		}
		for name, programSpec := range spec.Programs {
			program, err := loadOne(spec, name)
			if err != nil {
				report(path, name, err, nil)
				continue
			}
			report(path, name, nil, attach(programSpec, program))
			program.Close()
		}
		whole, err := ebpf.NewCollectionWithOptions(spec.Copy(), options)
		report(path, "", err, nil)
		if err == nil {
			whole.Close()
		}
	}
}
