package transport

import (
	"fmt"
	"reflect"
	"unsafe"
)

// handleOf returns libzmq's handle from a private field of a pebbe/zmq4 socket or context.
// That library does not export it, and its own calls cross into C six times for each frame.
func handleOf(owner any, field string) (unsafe.Pointer, error) {
	value := reflect.ValueOf(owner).Elem().FieldByName(field)
	if value.Kind() != reflect.UnsafePointer || value.IsNil() {
		return nil, fmt.Errorf("%T has no libzmq handle in its field %s: build with github.com/pebbe/zmq4 v1.4.0", owner, field)
	}
	return value.UnsafePointer(), nil
}
