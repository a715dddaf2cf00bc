package schemas_test

import (
	"fmt"
	"time"

	"github.com/postern/postern/schemas"
)

func ExampleDecimal() {
	price := schemas.NewDecimal(1250, 2)
	fmt.Println(price, price.Cmp(schemas.MustDecimal("12.5")), price.Rat())
	// Output: 12.50 0 25/2
}

func ExampleDate() {
	day := schemas.DateOf(time.Date(2026, time.September, 24, 23, 0, 0, 0, time.UTC))
	fmt.Println(day, day.In(time.UTC).Weekday())
	// Output: 2026-09-24 Thursday
}
