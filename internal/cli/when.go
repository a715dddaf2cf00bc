package cli

import (
	"fmt"
	"reflect"
	"time"

	"github.com/alecthomas/kong"
)

// decodeWhen fills a time flag that is tagged `type:"when"`, from an RFC 3339 time or from how long ago it was.
func decodeWhen(ctx *kong.DecodeContext, target reflect.Value) error {
	var text string
	if err := ctx.Scan.PopValueInto("time", &text); err != nil {
		return err
	}
	var at time.Time
	if ago, err := time.ParseDuration(text); err == nil {
		at = time.Now().Add(-ago)
	} else if at.UnmarshalText([]byte(text)) != nil {
		return fmt.Errorf("%q is neither a time such as 2027-03-01T08:00:00Z nor a duration such as 10m", text)
	}
	reflect.Indirect(target).Set(reflect.ValueOf(at))
	return nil
}
