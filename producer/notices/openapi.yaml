openapi: 3.1.0
info:
  title: Campus notices
  description: The board on which people read of bookings.
  version: "1"
security: [{token: []}]
paths:
  /notices:
    get:
      operationId: listNotices
      summary: Read the board, 100 notices at a time
      parameters:
        - name: before
          in: query
          description: Only notices below this number. Pass the last number to get the next page.
          schema: {type: integer}
      responses:
        "200":
          description: The newest notices first.
          content: {application/json: {schema: {$ref: "#/components/schemas/Board"}}}
        "400": {$ref: "#/components/responses/Problem"}
        "401": {$ref: "#/components/responses/Problem"}
        "503": {$ref: "#/components/responses/Problem"}
components:
  securitySchemes:
    token: {type: http, scheme: bearer}
  responses:
    Problem:
      description: A refusal. Its detail names the cause and the remedy.
      content:
        application/problem+json:
          schema:
            type: object
            required: [title, status, detail]
            properties:
              title: {type: string}
              status: {type: integer}
              detail: {type: string}
  schemas:
    Board:
      type: object
      required: [notices]
      properties:
        notices:
          type: array
          items:
            type: object
            required: [number, reservationId, roomId, start, end, postedAt, cancelled]
            properties:
              number: {type: integer}
              reservationId: {type: string}
              roomId: {type: string}
              start: {type: string, format: date-time}
              end: {type: string, format: date-time}
              postedAt: {type: string, format: date-time}
              cancelled: {type: boolean}
