import {
  type ArgumentsHost,
  BadRequestException,
  Catch,
  ServiceUnavailableException,
} from '@nestjs/common';
import { BaseExceptionFilter } from '@nestjs/core';
import { KeyspaceError } from 'nestjs-keyspace-notifications';

@Catch(KeyspaceError)
export class KeyspaceErrorFilter extends BaseExceptionFilter {
  override catch(error: KeyspaceError, host: ArgumentsHost): void {
    const response =
      error.code === 'INVALID_INPUT'
        ? new BadRequestException(error.message)
        : new ServiceUnavailableException(error.code);
    super.catch(response, host);
  }
}
