#include "service/store/sqlite.hpp"

#include <fcntl.h>
#include <sqlite3.h>
#include <sys/stat.h>

#include "base/fd.hpp"
#include "base/log.hpp"
#include "base/os_error.hpp"
#include "core/util/error.hpp"

namespace graylink::service {

// A file that exists is not opened, since closing it would drop the locks of this process's
// connections. SQLite gives a journal that it makes the mode of the database.
void make_private(const std::string& path) {
  const Fd created(open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
  for (const char* suffix : {"", "-wal", "-shm", "-journal"}) {
    const std::string file = path + suffix;
    struct stat status{};
    if (stat(file.c_str(), &status) != 0 || !S_ISREG(status.st_mode) ||
        (status.st_mode & 077) == 0) {
      continue;
    }
    if (chmod(file.c_str(), status.st_mode & 0700) != 0) {
      log::warn("{}", OsError(errno, "make " + file + " private", "run as its owner").what());
    }
  }
}

Sqlite::Sqlite(const std::string& path, std::string name, bool is_uri)
    : name_(std::move(name)), connection_(nullptr, sqlite3_close_v2) {
  sqlite3* connection = nullptr;
  const std::string file = !is_uri && path.starts_with("file:") ? "./" + path : path;
  const int result = sqlite3_open_v2(
      file.c_str(), &connection,
      SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_NOMUTEX | SQLITE_OPEN_URI, nullptr);
  connection_.reset(connection);
  check(result);
  sqlite3_busy_timeout(connection, 2000);
}

void Sqlite::check(int result) const {
  if (result == SQLITE_OK || result == SQLITE_ROW || result == SQLITE_DONE) return;
  const std::string reason = sqlite3_errmsg(connection_.get());
  switch (result) {
    case SQLITE_FULL:
    case SQLITE_IOERR:
      throw StorageDown(fmt::format("{}: {}; free some space, or check the disk", name_, reason));
    case SQLITE_BUSY:
    case SQLITE_LOCKED:
      throw StorageDown(fmt::format("{}: {}; end the other program that holds it", name_, reason));
    case SQLITE_NOTADB:
    case SQLITE_CORRUPT:
      throw Error("{}: {}; move it aside, or name another file", name_, reason);
    default:
      throw Error("{}: {}; name a file in a folder that this user may write", name_, reason);
  }
}

void Sqlite::run(const std::string& sql) const {
  check(sqlite3_exec(connection_.get(), sql.c_str(), nullptr, nullptr, nullptr));
}

int64_t Sqlite::whole(std::string_view sql) const {
  Statement query = prepare(sql);
  return query.step() ? query.whole(0) : 0;
}

// It fails if SQLite has rolled back by itself, as it does when the disk is full.
void Sqlite::roll_back() const {
  sqlite3_exec(connection_.get(), "ROLLBACK", nullptr, nullptr, nullptr);
}

void Sqlite::require_schema(int32_t application, int version, const std::string& schema) const {
  if (whole("SELECT count(*) FROM sqlite_master") == 0) {
    transact([&] {
      run(fmt::format("{}; PRAGMA application_id = {}; PRAGMA user_version = {}", schema,
                      application, version));
    });
  }
  if (whole("PRAGMA application_id") != application) {
    throw Error("{}: this database holds something else; name another file", name_);
  }
  if (const int64_t found = whole("PRAGMA user_version"); found != version) {
    throw Error("{}: its schema is version {} and this release reads version {}; upgrade graylink",
                name_, found, version);
  }
}

Sqlite::Statement::Statement(const Sqlite& database, std::string_view sql)
    : database_(&database), statement_(nullptr, sqlite3_finalize) {
  sqlite3_stmt* statement = nullptr;
  database.check(sqlite3_prepare_v2(database.connection_.get(), sql.data(),
                                    static_cast<int>(sql.size()), &statement, nullptr));
  statement_.reset(statement);
}

void Sqlite::Statement::reset() {
  sqlite3_reset(statement_.get());
}

bool Sqlite::Statement::step() {
  const int result = sqlite3_step(statement_.get());
  database_->check(result);
  return result == SQLITE_ROW;
}

void Sqlite::Statement::bind(int index, int64_t value) {
  database_->check(sqlite3_bind_int64(statement_.get(), index, value));
}

void Sqlite::Statement::bind(int index, double value) {
  database_->check(sqlite3_bind_double(statement_.get(), index, value));
}

void Sqlite::Statement::bind(int index, std::optional<double> value) {
  database_->check(value ? sqlite3_bind_double(statement_.get(), index, *value)
                         : sqlite3_bind_null(statement_.get(), index));
}

// A null pointer would bind NULL, and not the empty text.
void Sqlite::Statement::bind(int index, std::string_view text) {
  database_->check(sqlite3_bind_text64(statement_.get(), index, text.empty() ? "" : text.data(),
                                       text.size(), SQLITE_TRANSIENT, SQLITE_UTF8));
}

void Sqlite::Statement::bind(int index, Blob blob) {
  database_->check(sqlite3_bind_blob64(statement_.get(), index,
                                       blob.bytes.empty() ? "" : blob.bytes.data(),
                                       blob.bytes.size(), SQLITE_TRANSIENT));
}

int64_t Sqlite::Statement::whole(int column) const {
  return sqlite3_column_int64(statement_.get(), column);
}

double Sqlite::Statement::number(int column) const {
  return sqlite3_column_double(statement_.get(), column);
}

std::string Sqlite::Statement::bytes(int column) const {
  const auto* data = static_cast<const char*>(sqlite3_column_blob(statement_.get(), column));
  if (data == nullptr) return "";
  return {data, static_cast<size_t>(sqlite3_column_bytes(statement_.get(), column))};
}

bool Sqlite::Statement::is_null(int column) const {
  return sqlite3_column_type(statement_.get(), column) == SQLITE_NULL;
}

}  // namespace graylink::service
