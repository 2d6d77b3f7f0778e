target_sources(graylink_service PRIVATE
  answers.cpp
  circuits.cpp
  ledger.cpp
  office.cpp
  outbox.cpp
  sensor.cpp
  throttle.cpp
  totals.cpp)
target_link_libraries(graylink_service PUBLIC graylink_wan)
