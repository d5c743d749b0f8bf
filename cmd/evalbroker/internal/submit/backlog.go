package submit

import (
	"fmt"
	"os"
)

// resultsInMemory is how many bytes of results may wait in memory for their turn.
const resultsInMemory = 64 << 20

// A backlog holds the lines of jobs that have ended before an earlier one. Results past
// resultsInMemory wait in a temporary file. The zero value is empty.
type backlog struct {
	lines  map[int]heldLine // by the job's place in the file
	memory int
	file   *os.File
	size   int64
}

type heldLine struct {
	submitLine
	offset int64 // of its result in the file
	length int   // 0 if that is in memory
}

// put holds a job's line. If the file cannot be written, the result stays in memory.
func (b *backlog) put(i int, line submitLine) {
	held := heldLine{submitLine: line}
	if b.memory+len(line.Result) > resultsInMemory && b.write(line.Result) == nil {
		held.Result, held.offset, held.length = "", b.size, len(line.Result)
		b.size += int64(held.length)
	}
	if b.lines == nil {
		b.lines = map[int]heldLine{}
	}
	b.lines[i] = held
	b.memory += len(held.Result)
}

func (b *backlog) write(result string) (err error) {
	if b.file == nil {
		if b.file, err = namelessFile(); err != nil {
			return err
		}
	}
	_, err = b.file.WriteAt([]byte(result), b.size)
	return err
}

func (b *backlog) take(i int) (line submitLine, found bool, err error) {
	held, found := b.lines[i]
	delete(b.lines, i)
	b.memory -= len(held.Result)
	if held.length > 0 {
		result := make([]byte, held.length)
		if _, err := b.file.ReadAt(result, held.offset); err != nil {
			return held.submitLine, true, fmt.Errorf("reading the result of job %s back: %w", held.ID, err)
		}
		held.Result = string(result)
	}
	return held.submitLine, found, nil
}

func (b *backlog) close() {
	if b.file != nil {
		_ = b.file.Close()
	}
}
